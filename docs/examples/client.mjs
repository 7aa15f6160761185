// Prints the English translation of 16 kHz PCM from stdin. Requires Node.js 26; browsers have the same API.
// Usage: ffmpeg -i talk.mp4 -f s16le -ac 1 -ar 16000 - | node client.mjs [URL]

const socket = new WebSocket(process.argv[2] ?? "ws://127.0.0.1:8000/v1/stream");

socket.onopen = () => {
  socket.send(JSON.stringify({ type: "start", targets: ["en"], token: process.env.ST_TOKEN }));
};

socket.onmessage = async ({ data }) => {
  const message = JSON.parse(data);
  if (message.type === "ready") {
    for await (const frame of process.stdin) socket.send(frame);
    socket.send(JSON.stringify({ type: "end" }));
  } else if (message.type === "text") {
    process.stdout.write(message.committed);
  } else if (message.type === "error") {
    console.error(message.message);
    process.exit(1);
  }
};

socket.onerror = () => console.error("The connection failed.");
