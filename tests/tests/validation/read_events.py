"""Watches a folder as TensorBoard does. For each line of input, prints all that it holds then, as JSON."""

import json
import sys

from tensorboard.backend.event_processing.plugin_event_accumulator import EventAccumulator
from tensorboard.util.tensor_util import make_ndarray

events = EventAccumulator(sys.argv[1], size_guidance={"tensors": 0})
for _ in sys.stdin:
    found = {}
    for tag in events.Reload().Tags()["tensors"]:
        is_text = events.SummaryMetadata(tag).plugin_data.plugin_name == "text"
        points = [(event.step, make_ndarray(event.tensor_proto).item()) for event in events.Tensors(tag)]
        found[tag] = [(step, value.decode() if is_text else value) for step, value in points]
    print(json.dumps(found), flush=True)
