import { defineFunction } from 'onkube';
import { z } from 'zod';

export default defineFunction({
  data: z.object({ entries: z.record(z.string(), z.string()) }),
  handle: () => undefined,
});
