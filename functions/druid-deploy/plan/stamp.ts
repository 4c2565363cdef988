// What each object carries about the rendering that it was last given. An object is written only when that differs
// from the present rendering, so edits by others last until the resource changes.
import type { KubeObject, Manifest } from 'onkube';
import type { Operation } from 'rfc6902';
import { z } from 'zod';
import type { Labels } from '../kinds.ts';
import { hashOf } from '../render/wanted.ts';

const HASH = 'druidOpResourceHash';
const APPLIED = 'onkube.dev/applied';

const stampSchema = z.object({
  /** The keys that were rendered, to be removed once they no longer are. */
  labels: z.array(z.string()),
  annotations: z.array(z.string()),
  /** Of a workload: the hash of the rendered pod template that its pods stand for. Absent if they stand for none. */
  pods: z.string().optional(),
  /** Of a workload: the hash of the shared files that its pods started with. */
  shared: z.string().optional(),
  /** Of a workload that was taken over: where it differs from its rendering. */
  differs: z.array(z.string()).optional(),
});

export type Stamp = z.infer<typeof stampSchema>;
type WorkloadStamp = Omit<Stamp, 'labels' | 'annotations'>;

export function parseJson(text: string | undefined): unknown {
  try {
    return JSON.parse(text ?? '');
  } catch {
    return undefined;
  }
}

/** Undefined for an object that the operator wrote last. */
export const stampOf = ({ metadata }: KubeObject): Stamp | undefined =>
  stampSchema.safeParse(parseJson(metadata.annotations?.[APPLIED])).data;

export function stamped<Body extends Manifest>(
  manifest: Body,
  more: WorkloadStamp = {},
  hash = hashOf(manifest),
): Body {
  const { labels = {}, annotations = {} } = manifest.metadata;
  const stamp = { labels: Object.keys(labels).sort(), annotations: Object.keys(annotations).sort(), ...more };
  return annotated(manifest, { [HASH]: hash, [APPLIED]: JSON.stringify(stamp) });
}

export const annotated = <Body extends Manifest>(manifest: Body, more: Labels): Body => ({
  ...manifest,
  metadata: { ...manifest.metadata, annotations: { ...manifest.metadata.annotations, ...more } },
});

/** `wanted` is a stamped manifest. */
export const isUpToDate = (live: KubeObject, wanted: Manifest): boolean =>
  live.metadata.annotations?.[HASH] === wanted.metadata.annotations?.[HASH];

export const set = (path: string, value: unknown): Operation => ({ op: 'add', path, value });

const pointer = (map: string, key: string): string =>
  `/metadata/${map}/${key.replaceAll('~', '~0').replaceAll('/', '~1')}`;

/** Sets the rendered labels and annotations, drops those that were rendered before, and leaves other people's. */
export function metadataPatch(live: KubeObject, wanted: Manifest): Operation[] {
  return (['labels', 'annotations'] as const).flatMap((map) => {
    const has = live.metadata[map];
    const wants = wanted.metadata[map] ?? {};
    if (!has) return set(`/metadata/${map}`, wants);
    const dropped = (stampOf(live)?.[map] ?? []).filter((key) => key in has && !(key in wants));
    return [
      ...dropped.map((key): Operation => ({ op: 'remove', path: pointer(map, key) })),
      ...Object.entries(wants).map(([key, value]) => set(pointer(map, key), value)),
    ];
  });
}
