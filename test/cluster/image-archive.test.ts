// Needs root. containerd runs on a socket and a folder of its own, and the image is entered with chroot.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdirSync } from 'node:fs';
import { join } from 'node:path';
import { eventually } from 'onkube/testing';
import { expect, it, onTestFinished } from 'vitest';
import { debianProgram } from '../support/debian-program.ts';
import { onkube, runProgram, tempFolder } from '../support/index.ts';
import { nodeRootFolder } from '../support/node-root.ts';
import { handlerSource, serviceFile } from '../support/service-files.ts';

const containerd = debianProgram('containerd', 'usr/bin/containerd');
const ctr = debianProgram('containerd', 'usr/bin/ctr');

async function succeed(program: string, ...args: string[]) {
  const { status, stdout, stderr } = await runProgram(program, args);
  expect(status, stderr).toBe(0);
  return stdout;
}

/** Returns the command that talks to it. */
async function startContainerd(): Promise<[string, ...string[]]> {
  const unused = ['io.containerd.grpc.v1.cri', 'io.containerd.internal.v1.opt'];
  const home = tempFolder({ 'config.toml': `version = 2\ndisabled_plugins = ${JSON.stringify(unused)}\n` });
  const places = ['config=config.toml', 'root=root', 'state=state', 'address=sock'];
  const flags = places.map((place) => `--${place.replace('=', `=${home}/`)}`);
  const daemon = spawn(containerd ?? '', flags, { stdio: 'ignore' });
  const ended = once(daemon, 'close');
  onTestFinished(async () => {
    daemon.kill();
    await ended;
  });
  const client: [string, ...string[]] = [ctr ?? '', '--address', join(home, 'sock')];
  await eventually(() => succeed(...client, 'version'));
  return client;
}

it.skipIf(!containerd || !ctr)(
  'containerd loads the archive, which runs without root on a read-only disk',
  async () => {
    const functions = { f: { handler: 'f.ts', events: [{ schedule: '* * * * *' }] } };
    const config = serviceFile(functions, { files: { 'f.ts': handlerSource('handle() {}') } });
    const client = await startContainerd();
    const work = tempFolder();
    const buildAndImport = async (base: string, image: string) => {
      const archive = join(work, 'image.tar');
      const built = await onkube(['build', '--config', config, '--base', base, '--archive', archive, '--image', image]);
      expect(built.status, built.stderr).toBe(0);
      await succeed(...client, 'images', 'import', '--snapshotter', 'native', archive);
    };

    const root = nodeRootFolder();
    mkdirSync(join(root, 'proc'));
    await buildAndImport(root, 'localhost/shop:1');
    // What containerd exports is an OCI layout, and serves as a base in turn.
    await succeed(...client, 'images', 'export', join(work, 'base.tar'), 'localhost/shop:1');
    await buildAndImport(join(work, 'base.tar'), 'localhost/shop:2');

    const script = `"$@" images mount --snapshotter native localhost/shop:2 "$0" && mount -t proc proc "$0/proc" &&
    ! touch "$0/app/written" 2>/dev/null &&
    exec unshare --root "$0" --wd /app --setuid 65532 --setgid 65532 /app/bin/onkube check`;
    const output = await succeed('unshare', '--mount', 'sh', '-c', script, tempFolder(), ...client);
    expect(output).toContain('serverless.yaml is valid: service shop');
  },
);
