import { once } from 'node:events';
import { readFileSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { connect, type AddressInfo } from 'node:net';
import { join } from 'node:path';
import { pipeline } from 'node:stream';
import { expect, it, onTestFinished } from 'vitest';
import { parse, stringify } from 'yaml';
import { connectCluster } from '../../../shared/kube/connect.ts';
import { tempFolder, useControlPlane } from '../../support/index.ts';

const cp = useControlPlane();

function kubeconfig(user: object, cluster: object = {}) {
  const real = parse(readFileSync(cp.kubeconfig, 'utf8')) as { clusters: [{ cluster: object }] };
  return stringify({
    'current-context': 'lab',
    contexts: [{ name: 'lab', context: { cluster: 'lab', user: 'me' } }],
    clusters: [{ name: 'lab', cluster: { ...real.clusters[0].cluster, ...cluster } }],
    users: [{ name: 'me', user }],
  });
}

function open(files: Record<string, string>) {
  const folder = tempFolder(files);
  const cluster = connectCluster({ kubeconfig: join(folder, 'config') });
  onTestFinished(() => {
    cluster.close();
  });
  return { cluster, path: (name: string) => join(folder, name) };
}

const SIGNED_IN = { uid: expect.stringMatching(/^[\da-f-]{36}$/) as unknown };

it('says in one line that a credential is refused, and follows a token file as it rotates', async () => {
  const { cluster, path } = open({ config: kubeconfig({ tokenFile: 'token' }), token: 'expired' });
  await expect(cluster.identify()).rejects.toMatchObject({
    reason: 'Unauthorized',
    message: expect.stringMatching(/^get Namespace kube-system: .*refused the credential.*$/) as unknown,
  });
  writeFileSync(path('token'), `${cp.token}\r\n`);
  expect(await cluster.identify()).toMatchObject(SIGNED_IN);
});

it('follows a rewritten kubeconfig, but not its change of context', async () => {
  const { cluster, path } = open({ config: kubeconfig({ token: 'expired' }) });
  await cluster.describe();
  writeFileSync(
    path('config'),
    kubeconfig({ token: cp.token }).replace('current-context: lab', 'current-context: prod'),
  );
  expect(await cluster.identify()).toMatchObject(SIGNED_IN);
  expect(await cluster.describe()).toEqual({ context: 'lab', server: cp.server });
});

const plugin = (script: string, ...args: string[]) => ({
  exec: { apiVersion: 'client.authentication.k8s.io/v1', command: process.execPath, args: ['-e', script, ...args] },
});

it('runs a plugin once for many requests, and again when its token is refused', async () => {
  const log = join(tempFolder({ log: '' }), 'log');
  const script = `
    const [, log, good] = process.argv;
    const token = fs.readFileSync(log).length > 0 ? good : 'expired';
    fs.appendFileSync(log, JSON.parse(process.env.KUBERNETES_EXEC_INFO).kind + '\\n');
    console.log(JSON.stringify({ status: { token } }));`;
  const { cluster } = open({ config: kubeconfig(plugin(script, log, cp.token)) });
  await Promise.all(Array.from({ length: 10 }, () => cluster.identify()));
  expect(readFileSync(log, 'utf8')).toBe('ExecCredential\nExecCredential\n');
});

it("gives a failed plugin's complaint, but never its output", async () => {
  const complaining = open({ config: kubeconfig(plugin('console.error("log in\\nfirst"); process.exit(1)')) });
  await expect(complaining.cluster.identify()).rejects.toThrow(/credential plugin .* failed: log in first$/);
  const babbling = open({ config: kubeconfig(plugin('console.log("hunter2")')) });
  await expect(babbling.cluster.identify()).rejects.toThrow(/failed: it did not print an ExecCredential$/);
});

it('impersonates a user and groups', async () => {
  const as = (groups: string[]) =>
    open({ config: kubeconfig({ token: cp.token, as: 'eve', 'as-groups': groups }) }).cluster;
  await expect(as([]).identify()).rejects.toMatchObject({ reason: 'Forbidden' });
  expect(await as(['system:masters']).identify()).toMatchObject(SIGNED_IN);
});

it("checks the server's certificate against the CA and tls-server-name", async () => {
  const reach = (cluster: object) => open({ config: kubeconfig({ token: cp.token }, cluster) }).cluster.identify();
  const noCa = { 'certificate-authority-data': null, 'certificate-authority': null };
  await expect(reach(noCa)).rejects.toThrow(/cannot reach the API server at .*certificate/);
  await expect(reach({ 'tls-server-name': 'other.example' })).rejects.toThrow(/other\.example/);
  expect(await reach({ ...noCa, 'insecure-skip-tls-verify': true })).toMatchObject(SIGNED_IN);
});

it('goes through proxy-url, on one kept connection', async () => {
  let tunnels = 0;
  const proxy = createServer().on('connect', (_request, client) => {
    tunnels++;
    client.write('HTTP/1.1 200 OK\r\n\r\n');
    pipeline(client, connect(Number(new URL(cp.server).port), '127.0.0.1'), client, () => undefined);
  });
  await once(proxy.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => void proxy.close());
  const url = `http://127.0.0.1:${(proxy.address() as AddressInfo).port}`;
  const { cluster } = open({ config: kubeconfig({ token: cp.token }, { 'proxy-url': url }) });
  expect(await cluster.identify()).toMatchObject(SIGNED_IN);
  expect(tunnels).toBe(1);
});
