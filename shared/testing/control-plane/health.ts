import { readFileSync } from 'node:fs';
import { get } from 'node:https';

/** Whether a health endpoint of one of our servers answers 200. The certificate tells it from any other server. */
export function isHealthy(url: string, certificate: string): Promise<boolean> {
  return new Promise((resolve, reject) => {
    const options = { ca: readFileSync(certificate), agent: false, signal: AbortSignal.timeout(10_000) };
    get(url, options, (response) => {
      response.on('error', reject).resume();
      resolve(response.statusCode === 200);
    }).on('error', reject);
  });
}
