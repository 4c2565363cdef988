import { join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { describe, expect, it } from 'vitest';
import { PROJECT_ROOT, useControlPlane } from '../../support/index.ts';
import { FAULTS, runCampaign, type Fault } from './campaign.ts';
import { judge } from './judge.ts';

const controlPlane = useControlPlane();

const faults = (Object.keys(FAULTS) as Fault[]).filter(
  (fault) => process.platform === 'linux' || fault !== 'fill the disk',
);
const { ONKUBE_SEED: seed = '1', ONKUBE_FAULTS: count = faults.length } = process.env;

describe('a campaign of faults', () => {
  it(
    `loses, invents and reorders nothing (seed ${seed}, ${count} faults)`,
    { timeout: Number(count) * 60_000 },
    async () => {
      const evidence = await runCampaign(controlPlane, { seed, faults, count: Number(count) });
      expect(judge(evidence)).toEqual([]);

      // The judge can fail: each of these spoils the same evidence in one way.
      const { attempts, accepted, changes } = evidence;
      const renamed = attempts.map((received) => ({
        ...received,
        event: { ...received.event, id: `${received.event.id}'` },
      }));
      const verdicts = [
        { attempts: attempts.toReversed() },
        { attempts: [...attempts, ...renamed] },
        { changes: [] },
        { accepted: accepted.slice(0, 1) },
      ];
      expect(verdicts.map((spoiled) => judge({ ...evidence, ...spoiled }).join('\n'))).toEqual(
        ['out of order', 'under another id', 'invented', 'lost: posted-'].map((fault) =>
          expect.stringContaining(fault),
        ),
      );
      expect(changes.length).toBeGreaterThan(Number(count));
    },
  );

  it('is failed by its judge when the relist is broken on purpose', async () => {
    const saboteur = pathToFileURL(join(PROJECT_ROOT, 'test/fixtures/faults/forgetful-relist.js'));
    const env = { NODE_OPTIONS: `--import=${saboteur.href}` };
    const evidence = await runCampaign(controlPlane, {
      seed,
      faults: ['kill, and compact the history'],
      count: 1,
      env,
    });
    expect(judge(evidence)).toContainEqual(expect.stringMatching(/^lost: doomed \S+ deleted$/));
  });
});
