import type { IncomingMessage, ServerResponse } from 'node:http';
import { request } from 'node:https';
import { join } from 'node:path';
import { pipeline } from 'node:stream';
import { tempFolder } from './folders.ts';
import { serveForTest, type Defer } from './sink.ts';

export interface Seen {
  url: URL;
  isWatch: boolean;
  at: number;
}

/** Answers as the API server does when it refuses. */
export function refuse(
  response: ServerResponse,
  code: number,
  reason: string,
  headers: Record<string, string> = {},
): true {
  const status = { kind: 'Status', apiVersion: 'v1', status: 'Failure', code, reason, message: `injected ${reason}` };
  response.writeHead(code, { 'content-type': 'application/json', ...headers }).end(JSON.stringify(status));
  return true;
}

/** Writes a kubeconfig without credentials, which the proxy adds, and returns its path. */
export function kubeconfigFor(server: string): string {
  const config = {
    'current-context': 'proxy',
    clusters: [{ name: 'proxy', cluster: { server, 'insecure-skip-tls-verify': true } }],
    contexts: [{ name: 'proxy', context: { cluster: 'proxy' } }],
  };
  return join(tempFolder({ kubeconfig: JSON.stringify(config) }), 'kubeconfig');
}

/** Stands between onkube and a real API server on loopback, and passes everything on unless told to spoil it. */
export async function startFaultProxy(upstream: { server: string; token: string }, defer?: Defer) {
  const watches = new Map<ServerResponse, IncomingMessage>();
  const proxy = {
    upstream,
    requests: [] as Seen[],
    /** Returns true if it has dealt with the request itself. */
    fault: (_request: Seen, _response: ServerResponse): boolean => false,
    openWatches: () => watches.size,
    cutWatches() {
      for (const response of watches.keys()) response.destroy();
    },
    /** Keeps the open watches open, but passes nothing more through them. */
    silenceWatches() {
      for (const [response, source] of watches) source.unpipe(response).resume();
    },
    /** Ends the open watches with a 410 inside the stream. */
    expireWatches(which: (index: number) => boolean = () => true) {
      const object = {
        kind: 'Status',
        apiVersion: 'v1',
        status: 'Failure',
        code: 410,
        reason: 'Expired',
        message: 'too old',
      };
      for (const [response, source] of [...watches].filter((_, index) => which(index))) {
        source.unpipe(response);
        response.end(`${JSON.stringify({ type: 'ERROR', object })}\n`);
      }
    },
  };

  const server = await serveForTest((incoming, response) => {
    const url = new URL(incoming.url ?? '', proxy.upstream.server);
    const seen = { url, isWatch: url.searchParams.has('watch'), at: Date.now() };
    proxy.requests.push(seen);
    if (proxy.fault(seen, response)) return;
    const headers = { ...incoming.headers, host: url.host, authorization: `Bearer ${proxy.upstream.token}` };
    const outgoing = request(url, { method: incoming.method, headers, rejectUnauthorized: false }, (source) => {
      response.writeHead(source.statusCode ?? 502, source.headers).flushHeaders();
      source.on('error', () => response.destroy()).pipe(response);
      if (seen.isWatch) watches.set(response, source);
    });
    pipeline(incoming, outgoing, () => undefined);
    outgoing.on('error', () => response.destroy());
    response.on('close', () => {
      if (watches.delete(response)) outgoing.destroy();
    });
  }, defer);

  return Object.assign(proxy, { url: server, kubeconfig: kubeconfigFor(server) });
}
