import { defineFunction, later } from 'onkube';
import { z } from 'zod';

/** Does nothing, so that its runs show what was delivered. While a release is recorded, it can leave work undone. */
export default defineFunction({
  config: z.object({ whileRecording: z.enum(['fail', 'postpone']).optional() }),
  handle({ id }, { config, log }) {
    log.info('saw an event', { id });
    const conduct = process.env.RECORDING ? config.whileRecording : undefined;
    if (conduct === 'fail') throw new Error('the shelf is stuck');
    return conduct === 'postpone' ? later('36500d', 'not in this century') : { saw: id };
  },
});
