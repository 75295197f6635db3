"""Random corruption of a file."""

from hypothesis import strategies as st


def corrupt_bytes(content):
    """`content` with a range of its bytes overwritten, deleted or inserted."""

    def change(start, noise, deleted_count):
        return (
            content[:start]
            + noise
            + content[start + (len(noise) if deleted_count is None else deleted_count) :]
        )

    offsets = st.randoms(use_true_random=False).map(lambda rng: rng.randrange(len(content)))
    return st.builds(
        change, offsets, st.binary(min_size=1, max_size=8), st.none() | st.integers(0, 300)
    )
