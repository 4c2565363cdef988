import { spawn, type ChildProcess } from 'node:child_process';
import { once } from 'node:events';
import { join } from 'node:path';
import { jetstreamManager, type JetStreamManager } from '@nats-io/jetstream';
import { connect } from '@nats-io/transport-node';
import { eventually } from 'onkube/testing';
import { freePort, retryingPortClashes } from '../../shared/testing/control-plane/ports.ts';
import { debianProgram } from './debian-program.ts';
import { tempFolder } from './folders.ts';

/** Undefined, for `skipIf`, if the program is not to be had. */
export const NATS_SERVER = debianProgram('nats-server', 'usr/sbin/nats-server');

const running = new Set<ChildProcess>();
process.once('exit', () => {
  for (const child of running) child.kill('SIGKILL');
});

function natsServer(name: string, port: number, config: string) {
  const folder = tempFolder({ 'nats.conf': config });
  const args = [
    '-js',
    '-sd',
    folder,
    '-a',
    '127.0.0.1',
    '-p',
    String(port),
    '-n',
    name,
    '-c',
    join(folder, 'nats.conf'),
  ];
  let child: ChildProcess | undefined;
  return {
    name,
    url: `nats://127.0.0.1:${port}`,
    /** Starts it, or starts it again on what it has stored. */
    async start() {
      const started = (child = spawn(NATS_SERVER!, args, { stdio: ['ignore', 'ignore', 'pipe'] }));
      running.add(started);
      let output = '';
      started.stderr.setEncoding('utf8').on('data', (text: string) => (output = (output + text).slice(-20_000)));
      const gone = new AbortController();
      started.once('close', () => {
        running.delete(started);
        gone.abort(new Error(`nats-server ended:\n${output}`));
      });
      await eventually(() => output.includes('Server is ready'), { what: 'nats-server', signal: gone.signal });
    },
    pid: () => child?.pid ?? 0,
    async kill() {
      if (!child || !running.has(child)) return;
      child.kill('SIGKILL');
      await once(child, 'close');
    },
  };
}

export type Nats = Awaited<ReturnType<typeof startNats>>;

/** Real NATS servers with JetStream on loopback. More than one make a cluster. */
export function startNats({ count = 1, config = '' } = {}) {
  return retryingPortClashes(async () => {
    const ports = new Set<number>();
    while (ports.size < 2 * count) ports.add(await freePort());
    const routePorts = [...ports].slice(count);
    const routes = routePorts.map((port) => `"nats://127.0.0.1:${port}"`).join(', ');
    const servers = [...ports].slice(0, count).map((port, index) => {
      const cluster = `cluster { name: test, listen: "127.0.0.1:${routePorts[index]}", routes: [${routes}] }`;
      return natsServer(`nats-${index}`, port, `max_connections: 100\n${config}\n${count > 1 ? cluster : ''}\n`);
    });
    const stop = async () => {
      await Promise.all(servers.map((server) => server.kill()));
    };
    try {
      for (const server of servers) await server.start();
    } catch (error) {
      await stop();
      throw error;
    }
    return {
      servers,
      url: servers.map(({ url }) => url).join(','),
      stop,
      async manage<T>(work: (manager: JetStreamManager) => Promise<T>): Promise<T> {
        const connection = await connect({ servers: servers.map(({ url }) => url) });
        try {
          return await work(await jetstreamManager(connection));
        } finally {
          await connection.close();
        }
      },
    };
  });
}
