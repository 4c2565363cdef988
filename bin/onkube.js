#!/usr/bin/env node
// Old versions of Node must be able to parse this file, to get as far as the message.
import module from 'node:module';

if (Number(process.versions.node.split('.')[0]) < 24) {
  console.error(`onkube needs Node.js 24 or later, but ${process.execPath} is ${process.version}.`);
  process.exit(1);
}

module.enableCompileCache();
import('../dist/command/main.js');
