"""Three transformer blocks, of which the second is wide, with no annotations.

usage: torch_blocks.py FILE

It traces five steps into FILE, and prints each phase's share of them as JSON, by its own timers.
"""

import json
import sys
import time

import torch
from torch import nn
from torch.profiler import ProfilerActivity, profile

PHASES = ["my_slow_augment", "Sequential_0", "backward", "step"]


class Block(nn.Module):
    def __init__(self, hidden):
        super().__init__()
        self.attention = nn.MultiheadAttention(128, 4, batch_first=True)
        self.up = nn.Linear(128, hidden)
        self.down = nn.Linear(hidden, 128)

    def forward(self, x):
        x = x + self.attention(x, x, x, need_weights=False)[0]
        return x + self.down(torch.relu(self.up(x)))


def my_slow_augment(x):
    start = time.thread_time()
    while time.thread_time() - start < 0.03:
        sum(range(1000))
    return x


def train_step():
    """Returns the time of each phase."""
    marks = [time.perf_counter()]
    x = my_slow_augment(torch.randn(16, 32, 128))
    marks.append(time.perf_counter())
    loss = model(x).square().mean()
    marks.append(time.perf_counter())
    loss.backward()
    marks.append(time.perf_counter())
    optimizer.step()
    marks.append(time.perf_counter())
    optimizer.zero_grad()
    return [end - start for start, end in zip(marks, marks[1:])]


torch.set_num_threads(1)
model = nn.Sequential(Block(256), Block(4096), Block(256))
optimizer = torch.optim.AdamW(model.parameters())
train_step()
with profile(activities=[ProfilerActivity.CPU], with_stack=True) as profiler:
    steps = [train_step() for _ in range(5)]
profiler.export_chrome_trace(sys.argv[1])

totals = [sum(times) for times in zip(*steps)]
print(json.dumps({name: total / sum(totals) for name, total in zip(PHASES, totals)}))
