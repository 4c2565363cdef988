import { canonicalJson, type Alert, type Context } from 'onkube';
import { z } from 'zod';
import { skip, type Skip } from './decision.ts';

const answerSchema = z.array(z.object({ labels: z.record(z.string(), z.string()) }));

/** Asks Alertmanager itself. It knows of silences, and of a problem that no object's status shows. */
export async function silenceOrEnd(
  base: string,
  { labels }: Alert,
  fetch: Context['fetch'],
): Promise<Skip | undefined> {
  const url = new URL('api/v2/alerts', base.endsWith('/') ? base : `${base}/`);
  url.search = 'silenced=false&inhibited=false';
  // The filter only shortens the answer, so a name that would need quoting goes without.
  if (/^\w+$/.test(labels.alertname ?? '')) url.searchParams.set('filter', `alertname="${labels.alertname ?? ''}"`);
  const response = await fetch(url);
  if (!response.ok) throw new Error(`Alertmanager at ${url.origin} answered ${response.status}`);
  const active = answerSchema.parse(await response.json());
  const wanted = canonicalJson(labels);
  if (active.some((alert) => canonicalJson(alert.labels) === wanted)) return undefined;
  return skip('Recovered', 'Alertmanager has the alert as resolved, silenced or inhibited');
}
