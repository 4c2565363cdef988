// The recorder runs under Vitest, whose helpers start servers and stop them again.
import { defineConfig } from 'vitest/config';
import { common } from '../../vitest.config.ts';
import { PROJECT_ROOT } from '../support/folders.ts';

export default defineConfig({
  root: PROJECT_ROOT,
  test: { ...common, include: ['test/release/record.ts'], testTimeout: 600_000 },
});
