// The layout that the Rust client also passes, and the reliable channel on a bad network.

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { test } from "node:test";
import { socketUrl } from "../../cli/web/client/line.js";
import { decode, encode, Type } from "../../cli/web/client/packet.js";
import { Receiver, Sender } from "../../cli/web/client/reliable.js";

const vectors = JSON.parse(
  readFileSync(new URL("../../core/tests/crossplay/vectors.json", import.meta.url)),
);
const bytes = (hex) => new Uint8Array(Buffer.from(hex, "hex"));
const hex = (bytes) => Buffer.from(bytes).toString("hex");
const pattern = (length) => Uint8Array.from({ length }, (_, index) => index % 251);

test("unreliable messages", () => {
  for (const { destination, message, packet } of vectors.unreliable) {
    assert.equal(
      hex(encode({ type: Type.UNRELIABLE, sender: 2, destination }, bytes(message))),
      packet,
    );
  }
});

for (const { name, stream, lengths, packets } of vectors.sending) {
  test(`sending: ${name}`, () => {
    const sender = new Sender(stream);
    for (const length of lengths) sender.push(pattern(length));
    const header = { type: Type.FRAGMENT, sender: 2, destination: 3 };
    assert.deepEqual(
      [...sender.transmit(0, 100)].map((it) => hex(encode(header, it))),
      packets,
    );
  });
}

for (const { name, steps } of vectors.receiving) {
  test(`receiving: ${name}`, () => {
    const receiver = new Receiver();
    for (const { packet, ...expected } of steps) {
      let outcome;
      decode(bytes(packet).buffer, ({ payload }) => {
        outcome = receiver.receive(payload);
      });
      const header = { type: Type.RECEIPT, sender: 3, destination: 2 };
      const receipt = outcome ? hex(encode(header, receiver.receipt())) : null;
      assert.deepEqual(
        { gap: outcome?.gap ?? false, delivered: outcome?.messages.map(hex) ?? [], receipt },
        expected,
      );
    }
  });
}

test("messages arrive once and in order although packets are lost, doubled and reordered", () => {
  let seed = 1;
  const random = (below) => {
    seed = (seed * 48271) % 2147483647;
    return seed % below;
  };
  const [sender, receiver, delivered] = [new Sender(1), new Receiver(), []];
  const sent = Array.from({ length: 300 }, () => pattern(random(5000)));
  for (const message of sent) sender.push(message);
  const arrivals = Array.from({ length: 60_000 }, () => []);
  const carry = (now, arrive) => {
    for (let copies = random(3); copies > 0; copies--) arrivals[now + 1 + random(60)]?.push(arrive);
  };
  for (let now = 0; now < arrivals.length && !sender.isIdle; now++) {
    for (const arrive of arrivals[now]) arrive(now);
    for (const fragment of sender.transmit(now, 100)) {
      carry(now, (then) => {
        const { gap, messages } = receiver.receive(fragment);
        assert(!gap);
        delivered.push(...messages);
        const receipt = receiver.receipt();
        carry(then, () => sender.acknowledge(receipt));
      });
    }
  }
  assert.deepEqual(delivered, sent);
  assert(sender.isIdle);
});

test("a server's address may be written as people write it", () => {
  for (const server of [
    "https://example.com/play",
    " https://example.com/play/ ",
    "HTTPS://Example.com:443/play/#ABC123",
    "wss://example.com/play/v3/ws",
    "wss://example.com/play/neon/",
  ]) {
    assert.equal(socketUrl(server, "neon"), "wss://example.com/play/neon");
  }
});
