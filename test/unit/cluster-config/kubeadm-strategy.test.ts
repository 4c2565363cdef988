import { chmodSync, readdirSync, rmSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, it } from 'vitest';
import { parse } from 'yaml';
import { tempNode } from './temp-node.ts';

const MANIFESTS = 'etc/kubernetes/manifests';
const API_SERVER = `${MANIFESTS}/kube-apiserver.yaml`;
const SCHEDULER = `${MANIFESTS}/kube-scheduler.yaml`;
const KUBELET = 'var/lib/kubelet/config.yaml';

const manifest = (name: string, flags: string[], annotations = '') => `apiVersion: v1
kind: Pod
metadata:
${annotations}  labels:
    component: ${name}
  name: ${name}
spec:
  containers:
  - command:
    - ${name}
${flags.map((flag) => `    - ${flag}\n`).join('')}    name: ${name}
`;

const FILES = {
  [API_SERVER]: manifest(
    'kube-apiserver',
    ['--secure-port=6443', '"--service-node-port-range=30000-30100"'],
    '  annotations:\n    a: b\n',
  ),
  [`${MANIFESTS}/kube-controller-manager.yaml`]: manifest('kube-controller-manager', ['--leader-elect=false']),
  [SCHEDULER]: manifest('kube-scheduler', ['--leader-elect', '--leader-elect-retry-period=3s'], '  annotations: {}\n'),
  [KUBELET]: `apiVersion: kubelet.config.k8s.io/v1beta1
clusterDNS:
- 10.96.0.10
evictionHard:
  # tuned
  memory.available: 100Mi
kind: KubeletConfiguration
maxPods: 110
maxPodsPerCore: 4`,
};

async function kubeadmNode(files = {}) {
  const node = await tempNode({}, { ...FILES, ...files }, 'kubelet');
  const yaml = (path: string) => parse(node.read(path));
  return { ...node, yaml, flags: (path: string) => yaml(path).spec.containers[0].command.slice(1).sort() };
}

const portRange = (range: string) => ({ global: { serviceNodePortRange: range } });

describe('the kubeadm strategy', () => {
  it('sets flags, marks every manifest so that its pod is replaced, and restarts the kubelet', async () => {
    const node = await kubeadmNode();
    const global = { highAvailability: true, serviceNodePortRange: '1000-2000', featureGates: { A: true, B: false } };

    expect(await node.run({ config: { global } })).toMatchObject({ status: 0, stderr: '' });

    const gates = '--feature-gates=A=true,B=false';
    expect(node.flags(API_SERVER)).toEqual([gates, '--secure-port=6443', '--service-node-port-range=1000-2000']);
    expect(node.flags(SCHEDULER)).toEqual([gates, '--leader-elect-retry-period=3s', '--leader-elect=true']);
    expect(node.yaml(KUBELET).featureGates).toEqual({ A: true, B: false });
    const names = readdirSync(join(node.root, MANIFESTS));
    const stamp = { 'onkube.dev/restart': 'first' };
    expect(names.map((name) => node.yaml(`${MANIFESTS}/${name}`).metadata.annotations)).toEqual([
      { a: 'b', ...stamp },
      stamp,
      stamp,
    ]);
    expect(node.restarts()).toBe(1);
  });

  it("replaces the kubelet's keys whole, keeps text as text, and leaves a worker's manifests alone", async () => {
    const node = await kubeadmNode();
    const odd = `a'"\\ $(touch pwned) $$ \`id\`\n\u2028kind: é 😀  `;
    const config = {
      maxPods: 50,
      clusterDNS: ['10.0.0.2'],
      evictionHard: { 'nodefs.available': '5%' },
      providerID: odd,
    };

    expect(await node.run({ role: 'worker', config: { kubelet: { config } } })).toMatchObject({ status: 0 });

    expect(node.yaml(KUBELET)).toEqual({ ...parse(FILES[KUBELET]), ...config });
    expect(node.read(API_SERVER)).toBe(FILES[API_SERVER]);
  });

  it('puts back what the node had once a changing field is unset, and only then', async () => {
    const node = await kubeadmNode();
    await node.run({ config: { ...portRange('1-2'), kubelet: { config: { maxPods: 5, podsPerCore: 1 } } } });
    await node.run({ id: 'second', config: portRange('3-4') });
    expect(node.yaml(KUBELET)).toMatchObject({ maxPods: 5, podsPerCore: 1 });

    await node.run({ id: 'third', fields: ['global.serviceNodePortRange', 'kubelet.config'] });

    expect(node.flags(API_SERVER)).toEqual(['--secure-port=6443', '--service-node-port-range=30000-30100']);
    expect(node.yaml(KUBELET)).toEqual(parse(FILES[KUBELET]));
    expect(node.yaml(API_SERVER).metadata.annotations).toEqual({ a: 'b', 'onkube.dev/restart': 'third' });
  });

  it('does not restart twice when its pod runs again, even if the first run died before its end', async () => {
    const node = await kubeadmNode();
    await node.run({ config: portRange('1-2') });
    expect((await node.run({ config: portRange('1-2') })).stdout).toContain('done before');
    rmSync(join(node.root, 'var/lib/kubelet/onkube/roll/first.done'));

    expect(await node.run({ config: portRange('1-2') })).toMatchObject({ status: 0, stdout: 'restarted kubelet\n' });
    expect(node.restarts()).toBe(1);
  });

  it('replaces files by renaming, keeps their modes, and leaves a script that brings the old ones back', async () => {
    const node = await kubeadmNode();
    const path = join(node.root, API_SERVER);
    chmodSync(path, 0o640);
    const { ino } = statSync(path);

    await node.run({ config: { ...portRange('1-2'), kubelet: { config: { maxPods: 5 } } } });

    expect(statSync(path).ino).not.toBe(ino);
    expect(statSync(path).mode & 0o777).toBe(0o640);
    expect(await node.undo()).toMatchObject({ status: 0 });
    for (const [name, text] of Object.entries(FILES)) expect(node.read(name)).toBe(text);
  });

  it('never turns leader election off beside other masters, and reads files with CRLF', async () => {
    const node = await kubeadmNode({ [SCHEDULER]: FILES[SCHEDULER].replaceAll('\n', '\r\n') });
    const config = { global: { highAvailability: false } };
    await node.run({ config });
    expect(node.flags(SCHEDULER)).toContain('--leader-elect=true');
    await node.run({ id: 'alone', config, masters: 1 });
    expect(node.flags(SCHEDULER)).toContain('--leader-elect=false');
  });

  it.each([
    ['a flag apart from its value', { [API_SERVER]: manifest('kube-apiserver', ['--service-node-port-range', '1-9']) }],
    ['a manifest in JSON', { [SCHEDULER]: JSON.stringify(parse(FILES[SCHEDULER])) }],
    ['annotations on one line', { [SCHEDULER]: manifest('kube-scheduler', [], '  annotations: {a: b}\n') }],
    ["a kubelet's file in JSON", { [KUBELET]: JSON.stringify(parse(FILES[KUBELET]), undefined, 2) }],
  ])('changes nothing on a node with %s', async (_, files) => {
    const node = await kubeadmNode(files);

    const { status, stderr } = await node.run({ config: { ...portRange('1-2'), kubelet: { config: { maxPods: 5 } } } });

    expect([status, stderr]).toEqual([1, expect.stringContaining('nothing was changed')]);
    for (const [name, text] of Object.entries({ ...FILES, ...files })) expect(node.read(name)).toBe(text);
    expect(node.restarts()).toBe(0);
  });

  it('changes nothing on a node where no kubelet runs', async () => {
    const node = await tempNode({}, FILES);
    const { stderr } = await node.run({ config: { kubelet: { config: { maxPods: 5 } } } });
    expect(stderr).toContain('no process named kubelet');
    expect(node.read(KUBELET)).toBe(FILES[KUBELET]);
  });
});
