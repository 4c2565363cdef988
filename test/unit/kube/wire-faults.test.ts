// A scripted server, for faults that a real API server will not produce on demand.
import { once } from 'node:events';
import { createServer, type ServerResponse } from 'node:http';
import type { AddressInfo } from 'node:net';
import { join } from 'node:path';
import { expect, it, onTestFinished } from 'vitest';
import { connectCluster } from '../../../shared/kube/connect.ts';
import { tempFolder } from '../../support/index.ts';

const POD = { apiVersion: 'v1', kind: 'Pod' };
const ONE = { ...POD, namespace: 'a', name: 'p' };
const object = { ...POD, metadata: { name: 'p', resourceVersion: '2' } };
const ADDED = `${JSON.stringify({ type: 'ADDED', object })}\n`;
const status = (code: number, details = {}) => ({ kind: 'Status', code, message: 'no', details });

type Reply = (response: ServerResponse) => unknown;
const json =
  (code: number, body: unknown, headers = {}): Reply =>
  (response) =>
    response.writeHead(code, headers).end(JSON.stringify(body));

/** Answers discovery, and then each request with the next reply. The last one repeats. */
async function scripted(...replies: Reply[]) {
  const urls: string[] = [];
  const discovery = json(200, { resources: [{ name: 'pods', kind: 'Pod', namespaced: true }] });
  const server = createServer(({ url = '' }, response) => {
    (url === '/api/v1' ? discovery : (replies[urls.push(url) - 1] ?? replies.at(-1)))?.(response);
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const config = JSON.stringify({
    'current-context': 'c',
    contexts: [{ name: 'c', context: { cluster: 'c' } }],
    clusters: [{ name: 'c', cluster: { server: `http://127.0.0.1:${(server.address() as AddressInfo).port}` } }],
  });
  const cluster = connectCluster({ kubeconfig: join(tempFolder({ config }), 'config') });
  onTestFinished(() => {
    cluster.close();
    server.close().closeAllConnections();
  });
  const watch = (idleTimeoutMs = 60_000, signal = new AbortController().signal) =>
    cluster.watch(POD, { resourceVersion: '1', idleTimeoutMs, signal });
  return { cluster, kube: cluster.kube({ fieldManager: 'test' }), urls, watch };
}

it('ends a watch that falls silent, having asked for bookmarks and a timeout', async () => {
  const { watch, urls } = await scripted((response) => response.write(ADDED));
  expect(await Array.fromAsync(watch(3000))).toEqual([[], [{ type: 'ADDED', object }]]);
  expect(urls[0]).toMatch(/allowWatchBookmarks=true&resourceVersion=1&timeoutSeconds=\d+/);
});

it('gives up on a watch that is never accepted', async () => {
  const { watch } = await scripted(() => undefined);
  await expect(Array.fromAsync(watch(50))).rejects.toThrow(/^watch Pod: cannot reach .* no answer within 50ms$/);
});

it('ends a watch quietly when it is aborted', async () => {
  const { watch } = await scripted((response) => {
    response.flushHeaders();
  });
  const stop = new AbortController();
  const batches = watch(60_000, stop.signal)[Symbol.asyncIterator]();
  await batches.next();
  const next = batches.next();
  stop.abort();
  expect(await next).toMatchObject({ done: true });
});

it.each([
  ['a 410', json(410, status(410)), { reason: 'Expired' }],
  [
    'a version from the future',
    json(504, status(504, { causes: [{ reason: 'ResourceVersionTooLarge' }] })),
    { reason: 'Expired' },
  ],
  ['a 429', json(429, 'slow down', { 'Retry-After': '7' }), { reason: 'TooManyRequests', retryAfterMs: 7000 }],
  ["a proxy's page", json(502, '<html>'), { reason: 'ServerError', message: 'watch Pod: the API server answered 502' }],
])('reports %s without retrying the watch', async (_name, reply, error) => {
  const { watch, urls } = await scripted(reply);
  await expect(Array.fromAsync(watch())).rejects.toMatchObject(error);
  expect(urls).toHaveLength(1);
});

it.each<[string, Reply]>([
  ['Expired', (response) => response.end(`${ADDED}${JSON.stringify({ type: 'ERROR', object: status(410) })}\n`)],
  ['ServerError', (response) => response.end(`${ADDED}<html>\n`)],
])('delivers what came before a fault in the stream, then fails as %s', async (reason, reply) => {
  const batches = (await scripted(reply)).watch()[Symbol.asyncIterator]();
  await batches.next();
  expect((await batches.next()).value).toHaveLength(1);
  await expect(batches.next()).rejects.toMatchObject({ reason });
});

it('holds the server back while the reader is busy', async () => {
  const { promise: heldBack, resolve } = Promise.withResolvers<number>();
  const line = `${JSON.stringify({ type: 'ADDED', object: { ...object, padding: 'x'.repeat(100_000) } })}\n`;
  const { watch, kube } = await scripted(
    (response) => {
      for (let sent = 0; sent < 400; sent++) response.write(line);
      response.end(() => {
        resolve(Infinity);
      });
    },
    json(200, object),
  );
  const batches = watch()[Symbol.asyncIterator]();
  await batches.next();
  for (let turn = 0; turn < 300; turn++) await kube.get(ONE);
  resolve(0);
  expect(await heldBack).toBe(0);
  expect((await Array.fromAsync({ [Symbol.asyncIterator]: () => batches })).flat()).toHaveLength(400);
});

const page = (token?: string) =>
  json(200, { kind: 'PodList', metadata: { resourceVersion: '5', continue: token }, items: [object] });

it.each<[string, Reply]>([
  ['is cut off', (response) => response.write('{"kind":"PodList","items":[', () => response.destroy())],
  ['is no list', json(200, { kind: 'Status', metadata: {} })],
  ['keeps expiring', json(410, status(410))],
])('never returns part of a list whose second page %s', async (_name, reply) => {
  const { kube } = await scripted(page('more'), reply);
  await expect(kube.list(POD)).rejects.toThrow(/^list Pod: /);
});

it('starts a list again when its continue token expires', async () => {
  const { kube } = await scripted(page('more'), json(410, status(410)), page());
  expect(await kube.list(POD)).toHaveLength(1);
});

it('waits out a short 429, and hands a long one to the caller', async () => {
  const throttled = (seconds: string) => json(429, status(429), { 'Retry-After': seconds });
  const { kube } = await scripted(throttled('0'), json(200, object), throttled('60'));
  expect(await kube.get(ONE)).toEqual(object);
  await expect(kube.get(ONE)).rejects.toMatchObject({ retryAfterMs: 60_000 });
});

it('repeats a read, but no write, when a kept connection turns out to be closed', async () => {
  const drop: Reply = (response) => response.destroy();
  const { kube, urls } = await scripted(drop, json(200, object), drop);
  expect(await kube.get(ONE)).toEqual(object);
  await expect(kube.delete({ ...ONE, uid: 'u' })).rejects.toMatchObject({ reason: 'Unreachable' });
  expect(urls).toHaveLength(3);
});

it("does not take a proxy's 404 for the object's absence", async () => {
  const { kube } = await scripted(json(404, 'not found'));
  await expect(kube.get(ONE)).rejects.toMatchObject({ reason: 'KindMissing' });
});
