import { randomUUID } from 'node:crypto';
import { freePort, retryingPortClashes } from './ports.ts';
import type { Sandbox } from './sandbox.ts';

export interface Etcd {
  url: string;
  /** Moves to a new revision and discards all earlier ones. */
  compact(): Promise<void>;
}

async function call<Answer>(url: string, body: object): Promise<Answer> {
  const response = await fetch(url, {
    method: 'POST',
    body: JSON.stringify(body),
    signal: AbortSignal.timeout(30_000),
  });
  if (!response.ok) throw new Error(`etcd answered ${response.status}: ${await response.text()}`);
  return (await response.json()) as Answer;
}

async function compact(url: string): Promise<void> {
  const { header } = await call<{ header: { revision: string } }>(`${url}/v3/kv/put`, { key: btoa('/onkube/expired') });
  await call(`${url}/v3/kv/compaction`, { revision: header.revision, physical: true });
}

export function startEtcd(sandbox: Sandbox): Promise<Etcd> {
  return retryingPortClashes(async () => {
    const name = randomUUID();
    const url = `http://127.0.0.1:${await freePort()}`;
    const args = [
      `--name=${name}`,
      `--data-dir=${sandbox.path(`etcd-${name}`)}`,
      `--listen-client-urls=${url}`,
      `--advertise-client-urls=${url}`,
      '--listen-peer-urls=http://127.0.0.1:0',
      // A lone member still waits out an election.
      '--heartbeat-interval=20',
      '--election-timeout=100',
      '--logger=zap',
    ];
    // The name tells our etcd from another one that won the port.
    await sandbox.start('etcd', args, async () => {
      const { members } = await call<{ members: { name: string }[] }>(`${url}/v3/cluster/member/list`, {});
      return members.some((member) => member.name === name);
    });
    return { url, compact: () => compact(url) };
  });
}
