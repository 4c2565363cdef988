// The script runs for real. The installers, npm and the programs that it installs are stand-ins that record their calls.
import {
  appendFileSync,
  chmodSync,
  cpSync,
  existsSync,
  mkdirSync,
  readdirSync,
  readFileSync,
  rmSync,
  symlinkSync,
  writeFileSync,
} from 'node:fs';
import { join } from 'node:path';
import { expect, it } from 'vitest';
import { PROJECT_ROOT, runProgram, tempFolder } from '../../support/index.ts';

const UTILITIES = 'sh cat chmod cksum cp cut dirname ln ls mkdir mktemp rm sed sleep wc'.split(' ');
const SERVERS = ['kube-apiserver', 'kube-controller-manager', 'kube-scheduler'];
const NODE_PROGRAMS = ['kubelet', 'kubeadm', 'kube-proxy'];

const kubernetes = (version, names = [...SERVERS, 'kubectl']) => ({
  etcd: 'echo "etcd Version: 3.5.21"; echo "Go Version: go1.23"',
  ...Object.fromEntries(names.map((name) => [name, `echo "Kubernetes v${version}"`])),
});
const node = (version) => ({
  node: `[ "$1" != --version ] || { echo v${version}; exit; }; exec '${process.execPath}' "$@"`,
});
const NPM =
  'echo "npm $1 on $(node --version)" >>"$HOME/calls"; mkdir -p node_modules/dep; cp package-lock.json node_modules/.package-lock.json';
const INSTALL = 'echo "${0##*/}" >>"$HOME/calls"; mkdir -p "$5"; cp -R "$HOME/packages" "$5/bin"';
const lockFile = (version) => JSON.stringify({ packages: { '': {}, 'node_modules/dep': { version } } });

function writePrograms(folder, programs) {
  mkdirSync(folder, { recursive: true });
  for (const [name, script] of Object.entries(programs)) {
    writeFileSync(join(folder, name), `#!/bin/sh\n${script}\n`);
    chmodSync(join(folder, name), 0o755);
  }
  return folder;
}

/** A machine with only these programs, and a fresh clone on it. Its paths have spaces in them. */
function machine(programs) {
  const home = join(tempFolder(), 'my home');
  const [clone, cache] = [join(home, 'clone'), join(home, '.cache/onkube')];
  const bin = writePrograms(join(home, 'bin'), { npm: NPM, ...programs });
  for (const name of UTILITIES) symlinkSync([`/bin/${name}`, `/usr/bin/${name}`].find(existsSync), join(bin, name));
  const packages = { ...node('24.16.0'), ...kubernetes('1.34.3', [...SERVERS, 'kubectl', ...NODE_PROGRAMS]) };
  writePrograms(join(home, 'packages'), packages);
  cpSync(join(PROJECT_ROOT, 'infra/toolchain'), join(clone, 'infra/toolchain'), { recursive: true });
  writeFileSync(join(clone, 'package.json'), '{"type":"module"}');
  writeFileSync(join(clone, 'package-lock.json'), lockFile('1.0.0'));
  writeFileSync(join(home, 'calls'), '');

  const run = (args, env = {}) =>
    runProgram('/bin/sh', [join(clone, 'infra/toolchain/with-tools.sh'), ...args], {
      cwd: clone,
      env: { HOME: home, PATH: bin, XDG_CACHE_HOME: undefined, KUBEBUILDER_ASSETS: undefined, ...env },
    });
  return {
    home,
    bin,
    clone,
    cache,
    run,
    versions: async (env) => (await run(['sh', '-c', 'node --version; kube-apiserver --version'], env)).stdout,
    calls: () => readFileSync(join(home, 'calls'), 'utf8').split('\n').filter(Boolean),
  };
}

const installations = (cache) => readdirSync(cache).filter((name) => name.includes('.'));

it('uses suitable tools on PATH, and passes on arguments and the exit status', async () => {
  const { run, calls, cache } = machine({ ...node('24.1.0'), ...kubernetes('1.33.0'), micromamba: INSTALL });
  expect(await run(['sh', '-c', 'echo "$0"; exit 7', 'two  words'])).toMatchObject({
    status: 7,
    stdout: 'two  words\n',
  });
  expect(calls()).toEqual(['npm ci on v24.1.0']);
  expect(existsSync(cache)).toBe(false);
});

it('prefers KUBEBUILDER_ASSETS to PATH', async () => {
  const { versions, home } = machine({ ...node('24.1.0'), ...kubernetes('1.20.0') });
  const KUBEBUILDER_ASSETS = writePrograms(join(home, 'assets'), kubernetes('1.33.0'));
  expect(await versions({ KUBEBUILDER_ASSETS })).toBe('v24.1.0\nKubernetes v1.33.0\n');
});

it.each(['micromamba', 'mamba', 'conda'])(
  'installs everything once with %s on a machine with Node 20',
  async (name) => {
    const { versions, calls, cache } = machine({ ...node('20.20.2'), [name]: INSTALL });
    expect(await versions()).toBe('v24.16.0\nKubernetes v1.34.3\n');
    expect(await versions()).toBe('v24.16.0\nKubernetes v1.34.3\n');
    expect(calls()).toEqual([name, 'npm ci on v24.16.0']);
    expect(existsSync(join(cache, 'tools/bin/etcd'))).toBe(true);
  },
);

it.each([
  ['Node', { ...node('22.20.0'), ...kubernetes('1.33.0') }, 'v24.16.0\nKubernetes v1.33.0\n'],
  ['Kubernetes', { ...node('24.1.0'), ...kubernetes('1.9.0') }, 'v24.1.0\nKubernetes v1.34.3\n'],
])('replaces only %s if only that is too old', async (_name, programs, expected) => {
  expect(await machine({ ...programs, conda: INSTALL }).versions()).toBe(expected);
});

it('says exactly what is missing when there is no installer', async () => {
  const { run } = machine({ ...node('20.20.2'), ...kubernetes('1.33.0', SERVERS) });
  const { status, stdout, stderr } = await run(['sh', '-c', 'echo ran']);
  expect([status, stdout]).toEqual([1, '']);
  expect(stderr).toContain('missing or too old:\n  node 24.0 or later\n  kubectl 1.32 or later\nPut them on PATH');
  expect(stderr).toContain('micromamba, mamba or conda');
});

it("asks for a node's programs only with --nodes", async () => {
  const { run } = machine({ ...node('24.1.0'), ...kubernetes('1.33.0') });
  expect((await run(['--nodes', 'sh', '-c', ''])).stderr).toMatch(/kubelet.*\n.*kubeadm.*\n.*kube-proxy/);
});

it.each([
  ['fails', 'exit 1', 0],
  ['is killed', 'kill -9 $PPID', 1],
])('does not use an installation that %s', async (_how, ending, leftOver) => {
  const { run, versions, bin, cache, calls } = machine({ ...node('20.20.2'), conda: `${INSTALL}; ${ending}` });
  expect((await run(['sh', '-c', ''])).status).not.toBe(0);
  expect(installations(cache)).toHaveLength(leftOver);
  writePrograms(bin, { conda: INSTALL });
  expect(await versions()).toBe('v24.16.0\nKubernetes v1.34.3\n');
  expect(calls().slice(0, 2)).toEqual(['conda', 'conda']);
});

it('keeps one of two installations that run at once', async () => {
  const meetTheOther = 'until [ $(wc -l <"$HOME/calls") -ge 2 ]; do sleep 0.05; done';
  const { versions, cache } = machine({ ...node('20.20.2'), conda: `${INSTALL}; ${meetTheOther}` });
  expect(await Promise.all([versions(), versions()])).toEqual(Array(2).fill('v24.16.0\nKubernetes v1.34.3\n'));
  expect(installations(cache)).toHaveLength(1);
});

it('installs again after the cache is damaged, or the environment file changes', async () => {
  const { versions, calls, cache, clone } = machine({ ...node('20.20.2'), conda: INSTALL });
  await versions();
  rmSync(join(cache, 'tools/bin/kube-apiserver'));
  expect(await versions()).toBe('v24.16.0\nKubernetes v1.34.3\n');
  appendFileSync(join(clone, 'infra/toolchain/environment.yml'), '  - jq\n');
  await versions();
  expect(calls().filter((call) => call === 'conda')).toHaveLength(3);
});

it('runs npm ci again when the lock file changes or a package is gone', async () => {
  const { versions, calls, clone } = machine({ ...node('24.1.0'), ...kubernetes('1.33.0') });
  await versions();
  writeFileSync(join(clone, 'package-lock.json'), lockFile('1.0.1'));
  await versions();
  await versions();
  expect(calls()).toHaveLength(2);
  rmSync(join(clone, 'node_modules/dep'), { recursive: true });
  await versions();
  expect(calls()).toHaveLength(3);
});

it('stops when npm ci fails', async () => {
  const { run } = machine({ ...node('24.1.0'), ...kubernetes('1.33.0'), npm: 'exit 1' });
  expect(await run(['sh', '-c', 'echo ran'])).toMatchObject({
    status: 1,
    stdout: '',
    stderr: expect.stringContaining('npm ci failed'),
  });
});

it('asks the installer for pinned packages from conda-forge alone', async () => {
  const { run } = machine({ conda: 'echo "$6 $7 $8"; cat "${10}"; exit 1' });
  expect((await run(['sh'])).stderr).toMatch(
    /--override-channels --channel conda-forge\nnodejs=24\.[\d.]+\n(kubernetes-\w+=[\d.]+\n){3}etcd=[\d.]+\n/,
  );
});

it('records no download address in the lock file', () => {
  expect(readFileSync(join(PROJECT_ROOT, 'package-lock.json'), 'utf8')).not.toContain('"resolved"');
});
