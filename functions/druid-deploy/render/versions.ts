import type { Druid } from '../kinds.ts';
import { Refusal } from '../refusal.ts';
import { renderPodTemplate } from './pod-template.ts';

const ANNOTATION = 'onkube.dev/renderer-version';

/** A released version never changes, and each has its recorded renderings among the tests. */
export const RENDERERS = new Map([['1', renderPodTemplate]]);

/** Version 1, for good, unless the resource asks for another. So a newer onkube restarts no pod by itself. */
export function rendererOf({ metadata }: Druid): typeof renderPodTemplate {
  const version = metadata.annotations?.[ANNOTATION] ?? '1';
  const renderer = RENDERERS.get(version);
  if (renderer) return renderer;
  const known = [...RENDERERS.keys()].join(', ');
  throw new Refusal([`metadata.annotations["${ANNOTATION}"]: this onkube has version ${known}, not "${version}"`]);
}
