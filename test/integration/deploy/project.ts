import { randomBytes } from 'node:crypto';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import type { ControlPlane } from 'onkube/testing';
import { expect } from 'vitest';
import { stringify } from 'yaml';
import { onkube, tempFolder } from '../../support/index.ts';
import { handlerSource } from '../../support/service-files.ts';

export const IMAGE = 'localhost/shop:1';
export const RBAC = 'rbac.authorization.k8s.io/v1';

export const watching = (kubernetes: object, more: object = {}) => ({
  handler: 'idle.ts',
  events: [{ kubernetes: { apiVersion: 'v1', kind: 'ConfigMap', ...kubernetes } }],
  ...more,
});

interface ProjectOptions {
  name?: string;
  namespace?: string;
  provider?: object;
  files?: Record<string, string>;
}

/** A service with a name and a namespace of its own, and the command as its author would run it. */
export function projectOn(controlPlane: ControlPlane, functions: object, options: ProjectOptions = {}) {
  const id = randomBytes(3).toString('hex');
  const { name = `shop-${id}`, namespace = `home-${id}` } = options;
  const folder = tempFolder({ 'idle.ts': handlerSource('handle() {}'), ...options.files });
  const config = join(folder, 'serverless.yaml');
  const write = (entries: object, provider = options.provider) =>
    writeFileSync(config, stringify({ service: name, provider: { namespace, ...provider }, functions: entries }));
  write(functions);

  const run = (args: string[], env = {}) =>
    onkube(args, { cwd: folder, env: { KUBECONFIG: controlPlane.kubeconfig, ...env } });
  async function succeed(args: string[], env = {}) {
    const finished = await run(args, env);
    expect(finished.status, finished.stdout + finished.stderr).toBe(0);
    return finished;
  }
  const deploy = (args = ['--no-wait'], env = {}) => succeed(['deploy', '--image', IMAGE, ...args], env);

  /** Also shows that nothing was written. Gives the message. */
  async function refused(args: string[], env = {}) {
    const since = controlPlane.audit.mark();
    const { status, stdout, stderr } = await run(args, env);
    expect(status, stdout + stderr).toBe(1);
    expect(await controlPlane.audit.writes({ user: 'admin', since })).toEqual([]);
    return stderr;
  }

  async function objects(
    kinds = 'deploy,svc,sa,cm,secret,pvc,netpol,pdb,role,rolebinding,clusterrole,clusterrolebinding',
  ) {
    const selector = `onkube.dev/deployment=${name},onkube.dev/deployment-namespace=${namespace}`;
    return (await controlPlane.kubectl(['get', kinds, '-A', '-l', selector, '-o', 'name'])).split('\n').filter(Boolean);
  }

  async function secret(suffix: string) {
    const { data = {} } =
      (await controlPlane.kube.get({ apiVersion: 'v1', kind: 'Secret', namespace, name: `${name}-${suffix}` })) ?? {};
    return Object.fromEntries(
      Object.entries(data).map(([key, value]) => [key, Buffer.from(value, 'base64').toString()]),
    );
  }

  const main = { apiVersion: 'apps/v1', kind: 'Deployment', namespace, name } as const;
  return { name, namespace, folder, config, main, write, run, succeed, deploy, refused, objects, secret };
}
