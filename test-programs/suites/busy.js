// Keeps V8's compilers and collector busy for a few seconds, with workers, children and a socket.
const { execFileSync } = require("node:child_process");
const { createHash } = require("node:crypto");
const { once } = require("node:events");
const http = require("node:http");
const { Worker } = require("node:worker_threads");
const zlib = require("node:zlib");

async function main() {
  const server = http.createServer((request, response) => response.end(request.url));
  await once(server.listen(0, "127.0.0.1"), "listening");
  const hash = createHash("sha256");
  for (let round = 0; round < 300; round++) {
    const rows = Array.from({ length: 10000 }, (_, id) => ({ id, name: `row ${id * round}` }));
    hash.update(zlib.gunzipSync(zlib.gzipSync(JSON.stringify(rows.slice(-500)))));
    const url = `http://127.0.0.1:${server.address().port}/${round}`;
    const [response] = await once(http.get(url, { agent: false }), "response");
    for await (const chunk of response) hash.update(chunk);
    if (round % 30 === 0) {
      await once(new Worker("new WebAssembly.Memory({ initial: 4 })", { eval: true }), "exit");
      hash.update(execFileSync("echo", [String(round)]));
    }
  }
  server.close();
  console.log(hash.digest("hex"));
}
main();
