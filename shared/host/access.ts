// Who may call the host: the bearer token, and what stands in for it on loopback.
import { hash, timingSafeEqual } from 'node:crypto';
import type { IncomingMessage } from 'node:http';
import { isIPv4 } from 'node:net';
import type { RequestHandler } from 'express';
import { sendJson } from './answer.ts';

/** Whether a name or an address can only mean this machine. */
export function isLoopback(host: string): boolean {
  const bare = host.toLowerCase().replace(/^\[(.*)\]$/, '$1');
  if (isIPv4(bare)) return bare.startsWith('127.');
  // A URL gives each IPv6 address a single spelling.
  const ipv6 = URL.parse(`http://[${bare}]`)?.hostname ?? '';
  return bare === 'localhost' || ipv6 === '[::1]' || /^\[::ffff:7f[\da-f]{2}:[\da-f]+\]$/.test(ipv6);
}

const digestOf = (text: string): Buffer => hash('sha256', text, 'buffer');

export type TokenCheck = (request: IncomingMessage) => boolean;

/** Compares digests, so that the time taken tells neither the token's length nor how much of a guess is right. */
export function tokenCheck(token: string): TokenCheck {
  const expected = digestOf(token);
  return ({ headers }) => {
    const given = /^bearer +(.+)$/i.exec(headers.authorization ?? '')?.[1];
    return given !== undefined && timingSafeEqual(digestOf(given), expected);
  };
}

export function requireToken(hasToken: TokenCheck): RequestHandler {
  return (request, response, next) => {
    if (hasToken(request)) {
      next();
      return;
    }
    const problem = request.headers.authorization === undefined ? 'missing' : 'wrong';
    const error = `the token is ${problem}: send the value of ONKUBE_TOKEN as "Authorization: Bearer <token>"`;
    sendJson(response, 401, { error }, { 'www-authenticate': 'Bearer realm="onkube"' });
  };
}

function foreignness({ headers, method }: IncomingMessage): string | undefined {
  const own = URL.parse(`http://${headers.host ?? 'localhost'}`);
  if (!own || !isLoopback(own.hostname)) return 'the Host header must name loopback, such as localhost';
  const reads = method === 'GET' || method === 'HEAD';
  const fromElsewhere =
    headers.origin === undefined ? !reads && headers['sec-fetch-site'] === 'cross-site' : headers.origin !== own.origin;
  return fromElsewhere ? 'requests from pages of another origin are refused' : undefined;
}

/** Any web page can make a browser call loopback, directly or through a name that it points there. */
export const refuseForeigners: RequestHandler = (request, response, next) => {
  const problem = foreignness(request);
  if (problem) sendJson(response, 403, { error: `without ONKUBE_TOKEN, ${problem}` });
  else next();
};
