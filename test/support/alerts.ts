import { eventually } from 'onkube/testing';

/** One alert in the form of Alertmanager's webhook. */
export const alertOf = (labels: Record<string, string>, more: object = {}) => ({
  status: 'firing',
  labels: { alertname: 'Trouble', ...labels },
  annotations: {},
  startsAt: '2020-01-01T00:00:00.000Z',
  endsAt: '0001-01-01T00:00:00Z',
  generatorURL: '',
  ...more,
});

export const resolved = (alert: object) => ({ ...alert, status: 'resolved', endsAt: new Date().toISOString() });

export const postToAlerts = (service: { url: string }, body: string, headers: Record<string, string> = {}) =>
  fetch(`${service.url}/alerts`, { method: 'POST', headers: { 'content-type': 'application/json', ...headers }, body });

/** Sends a group, and fails unless it is acknowledged. */
export async function sendAlerts(service: { url: string }, alerts: object[], more: object = {}): Promise<void> {
  const response = await postToAlerts(service, JSON.stringify({ version: '4', status: 'firing', alerts, ...more }));
  if (!response.ok) throw new Error(`${response.status}: ${await response.text()}`);
}

/** A start time for an alert that is surely later than every object so far. Creation times have whole seconds. */
export async function nextSecond(): Promise<string> {
  const time = (Math.floor(Date.now() / 1000) + 1) * 1000;
  await eventually(() => Date.now() >= time);
  return new Date(time).toISOString();
}
