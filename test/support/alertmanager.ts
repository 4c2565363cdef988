import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { join } from 'node:path';
import { eventually } from 'onkube/testing';
import { onTestFinished } from 'vitest';
import { stringify } from 'yaml';
import { debianProgram } from './debian-program.ts';
import { tempFolder } from './folders.ts';

export const ALERTMANAGER = debianProgram('prometheus-alertmanager', 'usr/bin/prometheus-alertmanager', 'alertmanager');

/** A real Alertmanager on loopback, with no peers and one webhook, until the test ends. */
export async function startAlertmanager(webhook: object) {
  const route = {
    receiver: 'onkube',
    group_by: ['alertname'],
    group_wait: '0s',
    group_interval: '1s',
    repeat_interval: '1s',
  };
  const folder = tempFolder({
    'config.yaml': stringify({ route, receivers: [{ name: 'onkube', webhook_configs: [webhook] }] }),
  });
  const args = [
    `--config.file=${join(folder, 'config.yaml')}`,
    `--storage.path=${folder}`,
    '--web.listen-address=127.0.0.1:0',
    '--cluster.listen-address=',
  ];
  // No proxy may get its loopback traffic, so it inherits nothing.
  const child = spawn(ALERTMANAGER!, args, { env: {}, stdio: ['ignore', 'ignore', 'pipe'] });
  let log = '';
  child.stderr.setEncoding('utf8').on('data', (text: string) => (log += text));
  const gone = new AbortController();
  const exited = once(child, 'close').then(() => gone.abort(new Error(`Alertmanager ended:\n${log}`)));
  onTestFinished(async () => {
    child.kill('SIGKILL');
    await exited;
  });

  const address = await eventually(() => /address=(127\.0\.0\.1:[1-9]\d*)\s/.exec(log)?.[1] ?? false, gone);
  const url = `http://${address}`;
  const post = async (path: string, body: object) => {
    const headers = { 'content-type': 'application/json' };
    const response = await fetch(`${url}/api/v2/${path}`, { method: 'POST', headers, body: JSON.stringify(body) });
    if (!response.ok) throw new Error(await response.text());
  };
  return {
    url,
    log: () => log,
    /** As Prometheus does. */
    raise: (alerts: object[]) => post('alerts', alerts),
    silence: (name: string, value: string) =>
      post('silences', {
        matchers: [{ name, value, isRegex: false }],
        startsAt: new Date(),
        endsAt: new Date(Date.now() + 3_600_000),
        createdBy: 'test',
        comment: 'test',
      }),
  };
}
