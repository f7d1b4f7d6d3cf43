"""Watches a folder as TensorBoard does. For each line of input, prints all that it holds then, as JSON."""

import json
import sys

from tensorboard.backend.event_processing.plugin_event_accumulator import EventAccumulator
from tensorboard.util.tensor_util import make_ndarray

events = EventAccumulator(sys.argv[1], size_guidance={"tensors": 0})
for _ in sys.stdin:
    found = {}
    for tag in events.Reload().Tags()["tensors"]:
        read = {"scalars": float, "text": bytes.decode}[events.SummaryMetadata(tag).plugin_data.plugin_name]
        found[tag] = [[event.step, read(make_ndarray(event.tensor_proto).item())] for event in events.Tensors(tag)]
    print(json.dumps(found), flush=True)
