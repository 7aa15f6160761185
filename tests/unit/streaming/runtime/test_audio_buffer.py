"""The buffer between a socket and its session."""

import asyncio

import pytest

from streaming.runtime.audio_buffer import AudioBuffer


def test_full_buffer_blocks_the_sender_and_loses_nothing():
    async def run_scenario():
        buffer = AudioBuffer(max_chunk_size=4)
        await buffer.put(0, b"abcdefgh")
        blocked_put = asyncio.create_task(buffer.put(8, b"i"))
        await asyncio.sleep(0)
        assert not blocked_put.done()
        assert buffer.peek_chunk() == (b"abcd", False)
        buffer.consume(4)
        assert await blocked_put
        buffer.end()
        assert buffer.peek_chunk() == (b"efgh", False)
        buffer.consume(4)
        assert buffer.peek_chunk() == (b"i", True)
        assert not await buffer.put(9, b"j")

    asyncio.run(run_scenario())


def test_audio_that_is_resent_after_a_lost_acknowledgment_is_buffered_once():
    buffer = AudioBuffer(max_chunk_size=100)
    for offset, audio in [(0, b"abc"), (0, b"ab"), (2, b"cde"), (5, b"f")]:
        asyncio.run(buffer.put(offset, audio))
    assert buffer.peek_chunk() == (b"abcdef", False)


@pytest.mark.parametrize(
    ("byte_count", "has_ended", "expected"), [(8, True, False), (9, True, True), (1, False, True)]
)
def test_truncation_is_reported_unless_all_audio_was_received_and_kept(byte_count, has_ended, expected):
    buffer = AudioBuffer(max_chunk_size=4)
    asyncio.run(buffer.put(0, bytes(byte_count)))
    if has_ended:
        buffer.end()
    buffer.end(truncate=True)
    assert buffer.is_truncated is expected
