"""Annotates with NVIDIA's `nvtx` package, and starts workers in each of Python's ways."""

import multiprocessing

import nvtx


@nvtx.annotate("decode", color="green", domain="loader")
def decode(item: int) -> int:
    return item


def decode_two() -> None:
    decode(0)
    decode(1)


def work_in_a_process(method: str) -> None:
    worker = multiprocessing.get_context(method).Process(target=decode_two)
    worker.start()
    worker.join()


if __name__ == "__main__":
    with nvtx.annotate("train"):
        for _ in range(3):
            with nvtx.annotate("forward"):
                pass
        # A forked worker ends with `_exit`, and is still in the range that it was forked in.
        work_in_a_process("fork")
        work_in_a_process("spawn")
        # Leaving this block ends the worker with SIGTERM.
        with multiprocessing.get_context("fork").Pool(1) as pool:
            pool.map(decode, [0, 1])
