import { z } from 'zod';
import { BadMessageError } from '../events/bad-message.ts';
import { describeIssues } from '../function/drafts.ts';

const texts = z.record(z.string(), z.string());

// Alertmanager adds keys between versions, and Grafana has its own, so only what onkube relies on is checked.
const alertSchema = z.looseObject({
  status: z.enum(['firing', 'resolved']),
  labels: texts,
  annotations: texts.nullish(),
  startsAt: z.iso.datetime({ offset: true }),
  fingerprint: z.string().nullish(),
});

const groupSchema = z.looseObject({
  alerts: z.array(alertSchema),
  truncatedAlerts: z.number().nullish(),
  groupKey: z.string().nullish(),
});

/** One alert as Alertmanager sent it. */
export type Alert = z.infer<typeof alertSchema>;
export type AlertGroup = z.infer<typeof groupSchema>;

/** The `data` schema of a function that answers alerts. It types `event.data`. */
export const alertData: z.ZodType<Alert> = alertSchema;

/** Checks a webhook's body, and returns it as it was sent. */
export function parseAlertGroup(body: unknown): AlertGroup {
  const parsed = groupSchema.safeParse(body);
  if (!parsed.success)
    throw new BadMessageError(`not an Alertmanager webhook: ${describeIssues('body', parsed.error)}`);
  return body as AlertGroup;
}
