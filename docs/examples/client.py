"""Print the English translation of a mono 16-bit WAV file. Usage: python client.py talk.wav [URL]"""

import asyncio
import json
import os
import sys
import wave

from websockets.asyncio.client import connect


async def send_audio(socket, audio):
    while frame := audio.readframes(1600):
        await socket.send(frame)
    await socket.send('{"type":"end"}')


async def main(wav_path, url="ws://127.0.0.1:8000/v1/stream"):
    with wave.open(wav_path) as audio:
        start = {"type": "start", "targets": ["en"], "sample_rate": audio.getframerate()}
        async with connect(url, ping_timeout=None) as socket, asyncio.TaskGroup() as tasks:
            await socket.send(json.dumps(start | {"token": os.environ.get("ST_TOKEN")}))
            async for text in socket:
                if (message := json.loads(text))["type"] == "ready":
                    tasks.create_task(send_audio(socket, audio))
                print(message.get("committed", message.get("message", "")), end="", flush=True)


asyncio.run(main(*sys.argv[1:]))
