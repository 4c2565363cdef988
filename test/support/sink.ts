import { once } from 'node:events';
import { createServer, type IncomingHttpHeaders, type RequestListener } from 'node:http';
import type { AddressInfo } from 'node:net';
import { buffer } from 'node:stream/consumers';
import { eventually } from 'onkube/testing';
import { onTestFinished } from 'vitest';
import type { Envelope } from '../../shared/events/envelope.ts';
import { decodeEvent } from '../../shared/events/http-binding.ts';
import type { AnyObject } from '../../shared/kube/objects.ts';

export type Defer = (cleanUp: () => Promise<void> | void) => void;

/** A server on a free loopback port, which stops with the test. A concurrent test passes its own `onTestFinished`. */
export async function serveForTest(listener: RequestListener, defer: Defer = onTestFinished): Promise<string> {
  const server = createServer(listener).listen(0, '127.0.0.1');
  await once(server, 'listening');
  defer(() => {
    server.close().closeAllConnections();
  });
  return `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
}

export interface Received {
  /** The path without its slash. Tests give each function its own. */
  to: string;
  event: Envelope<{ object: AnyObject; previous?: AnyObject } & Record<string, unknown>>;
  /** `created web`, or the id of an event that is about no object. */
  line: string;
  headers: IncomingHttpHeaders;
  at: number;
}

export type Reply = number | { status: number; headers: Record<string, string>; body?: string };

/** A `url:` target that keeps what it is sent. */
export async function startSink(defer?: Defer) {
  const sink = {
    url: '',
    /** Every request, in order of arrival. */
    attempts: [] as Received[],
    /** Those that were answered with a 2xx. */
    accepted: [] as Received[],
    answer: (_received: Received): Reply | Promise<Reply> => 204,
    of: (to: string) => sink.accepted.filter((received) => received.to === to),
    lines: (to: string) => sink.of(to).map(({ line }) => line),
    until: (to: string, line: string, timeoutMs?: number) =>
      eventually(() => sink.of(to).find((received) => received.line === line) ?? false, {
        what: `${line} at ${to}`,
        timeoutMs,
      }),
  };
  const handle = async (...[request, response]: Parameters<RequestListener>) => {
    const { headers } = request;
    const event = decodeEvent({ headers, body: await buffer(request) }) as Received['event'];
    const line = typeof event.name === 'string' ? `${event.type.split('.').at(-1) ?? ''} ${event.name}` : event.id;
    const received = { to: request.url?.slice(1) ?? '', event, line, headers, at: Date.now() };
    sink.attempts.push(received);
    const answer = await sink.answer(received);
    const reply = typeof answer === 'number' ? { status: answer, headers: {} } : answer;
    if (reply.status < 300) sink.accepted.push(received);
    response.writeHead(reply.status, reply.headers).end(reply.body);
  };
  sink.url = await serveForTest((request, response) => {
    // A service that is killed leaves its request unfinished.
    handle(request, response).catch(() => response.destroy());
  }, defer);
  return sink;
}
