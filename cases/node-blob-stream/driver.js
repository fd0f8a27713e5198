// An upload service that hashes each attachment from a stream, and compresses a receipt.
const crypto = require('crypto');
const zlib = require('zlib');
const { rounds } = require('../common/pace');

function receive() {
  return new Blob([crypto.randomBytes(30000)]);
}

async function hashAttachment(blob) {
  const hash = crypto.createHash('sha1');
  for await (const chunk of blob.stream()) hash.update(chunk);
  return hash.digest('hex');
}

function packReceipt(number, digest) {
  return zlib.gzipSync(JSON.stringify({ number, digest }));
}

rounds(async (number) => {
  packReceipt(number, await hashAttachment(receive()));
  if (number % 30 === 0) gc(); // the collector does not know how large a Blob is
});
