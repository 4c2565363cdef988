// Drives the service in `service/built-ins`, whose functions keep what they know in the cluster and in a lock file.
import { join } from 'node:path';
import { simulateNodes, type ControlPlane } from 'onkube/testing';
import { expect, onTestFinished } from 'vitest';
import { playMachines } from '../../../infra/demo/stories/rolling-restart/machines.ts';
import { onkube, spawnService, tempFolder } from '../../support/index.ts';
import type { SavableCluster } from './cluster.ts';

export const BUILT_INS = 'built-ins';

/** Returns a way to run `onkube` in the service's folder, which gives the output and expects success. */
export function commandIn(folder: string, cluster?: { kubeconfig: string }) {
  return async (...args: string[]): Promise<string> => {
    const env = cluster && { KUBECONFIG: cluster.kubeconfig };
    const { status, stdout, stderr } = await onkube(args, { cwd: join(folder, 'service', BUILT_INS), env });
    expect(status, stdout + stderr).toBe(0);
    return stdout;
  };
}

/** Runs the service on a new journal, with one simulated master. */
export async function startBuiltIns(folder: string, cluster: SavableCluster) {
  // The kubelets use the admin's account, since one of their own would be saved with the cluster.
  const controlPlane: Pick<ControlPlane, 'stopped' | 'createUser'> = { ...cluster, createUser: async () => cluster };
  const nodes = await simulateNodes(controlPlane as ControlPlane, { nodes: [] });
  onTestFinished(() => nodes.stop());
  const machines = await playMachines(cluster.kube, nodes, { masters: ['master-1'], workers: [] });
  const config = join(folder, 'service', BUILT_INS, 'serverless.yaml');
  return { machines, service: await spawnService({ config, controlPlane: cluster, state: tempFolder() }) };
}
