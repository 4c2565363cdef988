import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, it } from 'vitest';
import manifest from '../../../package.json' with { type: 'json' };
import { releases } from '../../release/releases.ts';
import { breaches } from '../../release/surface/facts.ts';
import { inspect, SURFACE_FILE } from '../../release/surface/surface.ts';
import { useControlPlane } from '../../support/index.ts';

const HOW_TO_RECORD = 'Additions are recorded with the next version, by `npm run record-release`.';

const controlPlane = useControlPlane();

it('has a recording of the version in package.json', () => {
  expect(
    releases.map(({ version }) => version),
    'Record it with `npm run record-release`.',
  ).toContain(manifest.version);
});

it('keeps all that any release offered', { timeout: 480_000 }, async ({ annotate }) => {
  const surfaceOf = await inspect(controlPlane);
  for (const { version, folder } of releases) {
    const released = readFileSync(join(folder, SURFACE_FILE), 'utf8').trimEnd().split('\n');
    const current = await surfaceOf(released);
    const added = version === manifest.version ? new Set(current).difference(new Set(released)).size : 0;
    if (added > 0) await annotate(`The surface has grown since ${version} (new lines: ${added}). ${HOW_TO_RECORD}`);

    const advice = `Programs written against ${version} would break. Keep the old form beside the new. ${HOW_TO_RECORD}`;
    expect(breaches(released, current), advice).toEqual([]);
  }
});
