// A game's own web site, apart from the server: a blank page, and the client's source.

import { once } from "node:events";
import { readFile } from "node:fs/promises";
import { createServer } from "node:http";
import { setTimeout as sleep } from "node:timers/promises";

const site = createServer(async (request, response) => {
  const { pathname, searchParams } = new URL(request.url, "http://site");
  if (pathname.startsWith("/client/")) {
    const source = await readFile(new URL(`../../../cli/web${pathname}`, import.meta.url));
    const headers = { "content-type": "text/javascript", "cache-control": "max-age=600" };
    return response.writeHead(200, headers).end(source);
  }
  await sleep(Number(searchParams.get("wait")));
  response.writeHead(200, { "content-type": "text/html" }).end("<!doctype html><body>");
});
await once(site.listen(0, "127.0.0.1").unref(), "listening");
site.on("connection", (socket) => socket.unref());

export const SITE = `http://127.0.0.1:${site.address().port}/`;
