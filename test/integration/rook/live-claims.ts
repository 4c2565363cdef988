// What the tests of live claims arrange and expect, again and again.
import type { Kube } from 'onkube';
import { expect } from 'vitest';
import pvcCleanup from '../../../functions/pvc-cleanup/handler.ts';
import { ScriptedRook } from '../../../infra/demo/stories/rook/scripted-rook.ts';
import { ageMark, changesOf, claimsOf, doubledAndShuffled, failoverEvent, sweep, useRook } from './support.ts';

export const TEN_MINUTES = { with: { quietPeriod: '10m' } };

export const mounting = (rook: ScriptedRook, name: string, claimName: string) => ({
  apiVersion: 'v1',
  kind: 'Pod',
  metadata: { namespace: rook.namespace, name },
  spec: {
    containers: [{ name: 'shell', image: 'example.com/shell' }],
    volumes: [{ name: 'data', persistentVolumeClaim: { claimName } }],
  },
});

export function useLiveClaims() {
  const rookKit = useRook(pvcCleanup);
  const { account, installed } = rookKit;
  let seed = 1;

  /** With no quiet period, repeated runs stand for any length of time. None may touch a claim, and each must say why. */
  async function expectKept(rook: ScriptedRook, reasons: Record<string, string>) {
    const prompts = [failoverEvent(rook.namespace), ...(await changesOf(rook)()).slice(-2)];
    for (const event of doubledAndShuffled(prompts, ++seed)) {
      const run = await sweep(account, rook, { event });
      expect(run.reasons).toEqual(reasons);
      expect(run.outcome.type).toBe('done');
      expect(run.writes.filter(({ verb }) => verb === 'delete')).toEqual([]);
    }
  }

  /** Two runs with no quiet period delete exactly these claims. */
  async function expectDeleted(rook: ScriptedRook, id: string, remaining = ['a', 'b', 'c']) {
    expect((await sweep(account, rook)).reasons[id]).toBe('QuietPeriod');
    expect((await sweep(account, rook)).reasons[id]).toBe('Orphaned');
    expect(await claimsOf(rook)).toEqual(remaining);
  }

  /** A healthy cluster with a bound claim d that is free to go, so that whatever a test adds is all that protects it. */
  async function withOrphan(...args: Parameters<typeof installed>) {
    const rook = await installed(...args);
    await rook.createClaim('d', 'Bound');
    return rook;
  }

  /** The same, with its quiet period over. */
  async function withOverdueOrphan(...args: Parameters<typeof installed>) {
    const rook = await withOrphan(...args);
    await sweep(account, rook, TEN_MINUTES);
    await ageMark(rook, 'd');
    return rook;
  }

  /** The function's account, except that `act` happens just before its nth call of a method. */
  function interrupted(method: 'delete' | 'list', nth: number, act: () => Promise<unknown>) {
    const cluster = Object.create(account.cluster) as typeof account.cluster;
    let calls = 0;
    cluster.kube = (options) =>
      new Proxy(account.cluster.kube(options), {
        get:
          (kube, name: keyof Kube) =>
          async (...args: unknown[]) => {
            if (name === method && ++calls === nth) await act();
            return Reflect.apply(kube[name], kube, args) as unknown;
          },
      });
    return { cluster };
  }

  return { ...rookKit, expectKept, expectDeleted, withOrphan, withOverdueOrphan, interrupted };
}
