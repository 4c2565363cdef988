// Plays Cluster API's side of the hooks.
import { once } from 'node:events';
import type { IncomingMessage } from 'node:http';
import { request } from 'node:https';
import { text } from 'node:stream/consumers';
import { generate } from 'selfsigned';

/** A self-signed certificate for loopback. */
export async function newKeyPair(): Promise<{ cert: string; key: string }> {
  const pems = await generate([{ name: 'commonName', value: 'hooks' }], {
    keyType: 'ec',
    algorithm: 'sha256',
    extensions: [{ name: 'subjectAltName', altNames: [{ type: 7, ip: '127.0.0.1' }] }],
  });
  return { cert: pems.cert, key: pems.private };
}

/** Posts as Cluster API does: with no Content-Type, and trusting only `ca`. Anything but a 200 is an error. */
export async function callHook(server: { url: string; ca: string }, path: string, body: unknown): Promise<unknown> {
  const url = `${server.url}/hooks.runtime.cluster.x-k8s.io/v1alpha1/${path}?timeout=10s`;
  const sent = request(url, { method: 'POST', ca: server.ca, agent: false });
  sent.end(typeof body === 'string' ? body : JSON.stringify(body));
  const [response] = (await once(sent, 'response')) as [IncomingMessage];
  const answer = await text(response);
  if (response.statusCode !== 200) throw new Error(`status ${response.statusCode ?? 0}: ${answer}`);
  return JSON.parse(answer);
}
