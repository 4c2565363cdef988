import { defineFunction } from 'onkube';

export default defineFunction({ handle: () => undefined });
