// The transport between members, on the vectors that Rust passes too, and on a simulated network.

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { test } from "node:test";
import { Transport } from "../../cli/web/client/transport/transport.js";

const vectors = JSON.parse(
  readFileSync(new URL("../../core/tests/transport/vectors.json", import.meta.url)),
);
const bytes = (hex) => new Uint8Array(Buffer.from(hex.replaceAll(" ", ""), "hex"));
const hex = (bytes) => Buffer.from(bytes).toString("hex");
const member = (n) => ({
  player_id: `00000000-0000-0000-0000-${(n * 0x101).toString(16).padStart(12, "0")}`,
  client_id: n,
  epoch: 0,
});

/** Members 2, 3 and so on, behind a relay that passes each datagram to all, on a virtual clock. */
class Network {
  now = 1000;
  delay = 30;
  jitter = 0;
  loss = 0;
  #seed = 1;
  #tasks = [];

  constructor(t, size) {
    const at = (wait, run) => {
      const task = { at: this.now + wait, run };
      this.#tasks.splice(this.#tasks.findLastIndex((it) => it.at <= task.at) + 1, 0, task);
      return task;
    };
    // `t.mock` would record every call.
    const replace = (object, name, value) => {
      const original = object[name];
      object[name] = value;
      t.after(() => Object.assign(object, { [name]: original }));
    };
    replace(performance, "now", () => this.now);
    replace(globalThis, "setTimeout", (run, wait) => at(wait, run));
    replace(globalThis, "queueMicrotask", (run) => at(0, run));
    replace(globalThis, "clearTimeout", (task) => task && Object.assign(task, { run() {} }));
    this.at = at;
    this.roster = Array.from({ length: size }, (_, index) => member(index + 2));
    this.members = this.roster.map(() => this.newMember());
    this.announce();
  }

  newMember() {
    const it = { events: [], sent: [], freeAt: 0, bytesPerMs: Infinity };
    it.transport = new Transport({
      sendRelay: (datagram) => this.#carry(it, datagram),
      message: (from, data, kind) => it.events.push({ at: this.now, from, data, ...kind }),
      gap: (from) => it.events.push({ from, gap: true }),
    });
    it.transport.setRelay(true);
    return it;
  }

  announce() {
    for (const [index, it] of this.members.entries()) {
      it.transport.setRoster(this.roster[index].player_id, this.roster);
    }
  }

  random() {
    this.#seed = (this.#seed * 48271) % 0x7fffffff;
    return this.#seed / 0x7fffffff;
  }

  #carry(from, datagram) {
    assert.ok(datagram.length <= 1160);
    from.sent.push(datagram);
    if (from.isCut || from.freeAt - this.now > 200) return;
    from.freeAt = Math.max(from.freeAt, this.now) + (datagram.length + 28) / from.bytesPerMs;
    for (const to of this.members.filter((it) => it !== from && !it.isCut)) {
      if (this.random() < this.loss) continue;
      const wait = from.freeAt - this.now + this.delay + this.jitter * this.random();
      this.at(wait, () => to.transport.receive(datagram));
    }
  }

  run(duration) {
    const end = this.now + duration;
    while (this.#tasks[0]?.at <= end) {
      const { at, run } = this.#tasks.shift();
      this.now = at;
      run();
    }
    this.now = end;
  }

  /** Member 0 sends 100 bytes each frame. Returns the 99th percentile of how late they were. */
  play(frames, options) {
    for (let frame = 0; frame < frames; frame++) {
      const message = new Uint8Array(100);
      new DataView(message.buffer).setFloat64(0, this.now);
      this.members[0].transport.send(undefined, message, options);
      this.run(16);
    }
    const events = this.members[1].events.filter((it) => it.channel === 0);
    const late = events.map(({ at, data }) => at - new DataView(data.buffer).getFloat64(0));
    return late.sort((a, b) => a - b)[Math.floor(late.length * 0.99)] - this.delay;
  }
}

for (const { name, messages, datagrams } of vectors.sending) {
  test(`sending: ${name}`, (t) => {
    const net = new Network(t, 3);
    for (const { to, kind, channel, data } of messages) {
      const ids = to?.map((id) => member(id).player_id);
      const options = { reliable: kind === "reliable", latest: kind === "latest", channel };
      net.members[0].transport.send(ids, bytes(data), options);
    }
    net.members[0].transport.flush();
    assert.deepEqual(net.members[0].sent.map(hex), datagrams.map(bytes).map(hex));
  });
}

for (const { name, steps } of vectors.receiving) {
  test(`receiving: ${name}`, (t) => {
    const [, me] = new Network(t, 3).members;
    me.transport.flush();
    for (const { datagram, events, ack } of steps) {
      me.sent.length = 0;
      me.transport.receive(bytes(datagram));
      const describe = ({ gap, reliable, channel, data }) =>
        gap ? "gap" : `${reliable ? "reliable" : "unreliable"} ${channel} ${hex(data)}`;
      assert.deepEqual(me.events.splice(0).map(describe), events);
      if (!ack) continue;
      me.transport.flush();
      assert.deepEqual(me.sent.map(hex), [hex(bytes(ack))]);
    }
  });
}

test("every promise holds through loss, reordering and cuts", (t) => {
  const net = new Network(t, 4);
  Object.assign(net, { loss: 0.2, jitter: 50 });
  const pick = (count) => Math.floor(net.random() * count);
  const sent = [];
  for (let number = 0; number < 1500; number++) {
    const [mask, kind, channel] = [1 + pick(7), pick(3), pick(3)];
    const to = [1, 2, 3].filter((index) => mask & (1 << (index - 1)));
    const length = 2 + pick([60, 60, 3000, kind ? 16_000 : 40_000][pick(4)]);
    const data = Uint8Array.from({ length }, (_, at) => [number >> 8, number][at] ?? at + number);
    const ids = to.map((index) => net.roster[index].player_id);
    net.members[0].transport.send(ids, data, { reliable: !kind, latest: kind === 2, channel });
    sent.push({ number, to, kind, channel, data });
    if (!pick(30)) net.members[pick(4)].isCut ^= true;
    if (!pick(100)) net.members[0].transport.setRelay(true);
    if (pick(2)) net.run(pick(100));
  }
  for (const it of net.members) it.isCut = false;
  net.run(300_000);
  for (const index of [1, 2, 3]) {
    const got = net.members[index].events.map(({ data }) => {
      const original = sent[data[0] * 256 + data[1]];
      assert.ok(Buffer.compare(data, original.data) === 0 && original.to.includes(index));
      return original;
    });
    assert.equal(new Set(got).size, got.length);
    for (const channel of [0, 1, 2]) {
      const numbers = (list, kind) =>
        list.filter((it) => it.kind === kind && it.channel === channel).map((it) => it.number);
      const owed = sent.filter((it) => it.to.includes(index));
      assert.deepEqual(numbers(got, 0), numbers(owed, 0));
      assert.ok(numbers(got, 2).every((number, at, all) => !at || number > all[at - 1]));
    }
  }
});

test("a loss costs frames and not a round trip", (t) => {
  const net = new Network(t, 2);
  net.loss = 0.05;
  const late = net.play(3000, { reliable: true });
  assert.ok(late <= 32, `${late}`);
});

test("a large broadcast leaves once, and fills the link but not its buffer", (t) => {
  const net = new Network(t, 4);
  const [sender, ...others] = net.members;
  sender.bytesPerMs = 250;
  sender.transport.send(undefined, new Uint8Array(2 << 20), { channel: 1 });
  const late = net.play(700, { reliable: false });
  assert.ok(others.every(({ events }) => events.some(({ data }) => data.length === 2 << 20)));
  assert.ok(late < 70, `${late}`);
});

test("an away member never blocks a broadcast, and alone gets a gap", (t) => {
  const net = new Network(t, 3);
  const [sender, present, absent] = net.members;
  [absent.isCut, net.roster[2].away] = [true, true];
  net.announce();
  for (let count = 0; count < 5; count++) {
    sender.transport.send(undefined, new Uint8Array(7 << 20).fill(count));
    net.run(10_000);
  }
  [absent.isCut, net.roster[2].away] = [false, false];
  net.announce();
  net.run(10_000);
  const summary = ({ events }) => events.map(({ data }) => data?.[0] ?? "gap");
  assert.deepEqual([present, absent].map(summary), [
    [0, 1, 2, 3, 4],
    ["gap", 4],
  ]);
});

test("a new process gets a gap, and then what was not acknowledged", (t) => {
  const net = new Network(t, 2);
  for (const number of [1, 2]) {
    net.members[0].transport.send(undefined, Uint8Array.of(number));
    net.run(number === 1 ? 200 : 10);
  }
  net.members[1].transport.close();
  net.members[1] = net.newMember();
  net.roster[1].epoch++;
  net.announce();
  net.run(500);
  const summary = ({ events }) => events.map(({ data }) => data?.[0] ?? "gap");
  assert.deepEqual(net.members.map(summary), [["gap"], ["gap", 2]]);
});

test("damaged packets from one member harm no other pair", (t) => {
  const net = new Network(t, 3);
  const [honest, me, faulty] = net.members;
  for (let count = 0; count < 2000; count++) {
    faulty.transport.send(undefined, new Uint8Array(count), { reliable: count % 2 === 0 });
    honest.transport.send(undefined, Uint8Array.of(count));
    net.run(16);
    const damaged = faulty.sent.at(-1).slice();
    damaged[8 + Math.floor(net.random() * 40)] = net.random() * 256;
    me.transport.receive(damaged);
  }
  net.run(100);
  assert.equal(me.events.filter((it) => it.from === net.roster[0].player_id).length, 2000);
});
