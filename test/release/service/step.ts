import { defineFunction, later, stepOf } from 'onkube';
import { z } from 'zod';

/** Logs each call. One that waits gives its idempotency key as the reason, which puts it in the Operation's status. */
export default defineFunction({
  data: z.object({ text: z.string(), waitsWhileRecording: z.boolean().default(false) }),
  handle(event, { idempotencyKey, log }) {
    const { text, waitsWhileRecording } = event.data;
    const { operation, step } = stepOf(event);
    log.info(`called ${operation} ${step}`);
    return waitsWhileRecording && process.env.RECORDING ? later('5s', idempotencyKey) : { text, idempotencyKey };
  },
});
