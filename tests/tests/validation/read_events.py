"""Watches a folder as TensorBoard does. For each line of input, prints all that it holds then, as JSON."""

import json
import sys

from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

events = EventAccumulator(sys.argv[1], size_guidance={"scalars": 0, "tensors": 0})
for _ in sys.stdin:
    tags = events.Reload().Tags()
    found = {tag: [[event.step, event.value] for event in events.Scalars(tag)] for tag in tags["scalars"]}
    for tag in tags["tensors"]:
        assert events.SummaryMetadata(tag).plugin_data.plugin_name == "text"
        found[tag] = [[event.step, event.tensor_proto.string_val[0].decode()] for event in events.Tensors(tag)]
    print(json.dumps(found), flush=True)
