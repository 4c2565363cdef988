import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, it } from 'vitest';
import { parse } from 'yaml';
import { tempNode } from './temp-node.ts';

describe('the k3s strategy', () => {
  const DROP_IN = 'etc/rancher/k3s/config.yaml.d/90-onkube.yaml';
  const config = {
    global: {
      serviceNodePortRange: '1000-2000',
      flannelBackend: 'host-gw',
      featureGates: { A: true },
      highAvailability: true,
    },
    kubelet: { extraArgs: ['--node-labels=a=$(id) "b"'] },
  };
  const everyNode = {
    'kubelet-arg+': ['feature-gates=A=true', 'node-labels=a=$(id) "b"'],
    'kube-proxy-arg+': ['feature-gates=A=true'],
  };

  it("writes a server's drop-in, restarts k3s once however often it runs, and can be undone", async () => {
    const node = await tempNode({ strategy: 'k3s' }, {}, 'k3s-server');

    expect(await node.run({ config })).toMatchObject({ status: 0, stderr: '' });
    await node.run({ config });

    expect(parse(node.read(DROP_IN))).toEqual({
      'service-node-port-range': '1000-2000',
      'flannel-backend': 'host-gw',
      'kube-apiserver-arg+': ['feature-gates=A=true'],
      'kube-controller-manager-arg+': ['feature-gates=A=true', 'leader-elect=true'],
      'kube-scheduler-arg+': ['feature-gates=A=true', 'leader-elect=true'],
      ...everyNode,
    });
    expect(node.restarts()).toBe(1);
    await node.undo();
    expect(existsSync(join(node.root, DROP_IN))).toBe(false);
  });

  it("gives an agent none of a server's keys, and empties the drop-in for an empty configuration", async () => {
    const node = await tempNode({ strategy: 'k3s' }, {}, 'k3s-agent');
    await node.run({ config, role: 'worker' });
    expect(parse(node.read(DROP_IN))).toEqual(everyNode);
    await node.run({ id: 'back', role: 'worker' });
    expect(parse(node.read(DROP_IN))).toEqual({});
  });
});

describe('the command strategy', () => {
  const commandNode = (command: string) =>
    tempNode({ strategy: 'command', command: `echo ran >>"$ONKUBE_HOST/runs"\n${command}` }, {});

  it('hands the script the configuration as data, and runs it once', async () => {
    const node = await commandNode(
      'cp "$ONKUBE_CONFIG_FILE" "$ONKUBE_HOST/seen"; echo "$ONKUBE_NODE $ONKUBE_ROLE $ONKUBE_FIELDS"',
    );
    const config = { global: { cloudConfig: `'; touch "$ONKUBE_HOST/pwned" # $(id) $$ %s \\n\n` } };

    const { stdout } = await node.run({ config, fields: ['global.cloudConfig'] });
    await node.run({ config });

    expect(stdout).toBe('node-1 master global.cloudConfig\n');
    expect(JSON.parse(node.read('seen'))).toEqual(config);
    expect(node.read('runs')).toBe('ran\n');
  });

  it('reports the first failing line of a script, and runs it again on a resume', async () => {
    const node = await commandNode('test -e "$ONKUBE_HOST/fixed"\necho too far');
    expect(await node.run()).toEqual({ status: 3, stdout: '', stderr: 'the command exited with status 1\n' });
    node.write('fixed', '');
    expect(await node.run({ round: 1 })).toMatchObject({ status: 0 });
  });

  it('does not repeat a script that a shutdown cut off, before or after the boot', async () => {
    const node = await commandNode('kill $$');
    expect(await node.run()).toMatchObject({ status: 143 });
    expect((await node.run()).stderr).toContain('is not run again');

    node.write('proc/sys/kernel/random/boot_id', 'boot-2\n');

    expect(await node.run({ round: 1 })).toMatchObject({ status: 0 });
    expect(node.read('runs')).toBe('ran\n');
  });
});
