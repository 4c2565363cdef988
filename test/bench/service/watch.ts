import { defineFunction, resourceData } from 'onkube';
import { count } from '../peers/tally.cjs';

export default defineFunction({
  data: resourceData({ apiVersion: 'v1', kind: 'ConfigMap' }),
  handle({ data }) {
    count(data.object);
  },
});
