import { defineFunction, later, PermanentError } from 'onkube';
import { z } from 'zod';

/** A message holds an alert's labels, which must not become a mention or a link. */
const asPlainText = (text: string): string =>
  text.replaceAll('&', '&amp;').replaceAll('<', '&lt;').replaceAll('>', '&gt;').replaceAll('@', '@\u200b');

export default defineFunction({
  data: z.object({ function: z.string(), message: z.string() }),

  async handle({ data }, { secrets, fetch }) {
    const response = await fetch(secrets.webhook ?? '', {
      method: 'POST',
      headers: { 'content-type': 'application/json' },
      body: JSON.stringify({ text: asPlainText(`${data.function}: ${data.message}`) }),
    });
    if (response.ok) return undefined;
    if (response.status === 429) {
      const seconds = Number(response.headers.get('retry-after')) || 30;
      return later(seconds * 1000, 'the chat asks us to slow down');
    }
    const problem = `the chat answered ${response.status}`;
    throw response.status >= 500 ? new Error(problem) : new PermanentError(problem);
  },
});
