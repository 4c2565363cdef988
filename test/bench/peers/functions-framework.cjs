// Loaded by the framework's own command.
require('./on-loopback.cjs');
require('@google-cloud/functions-framework').cloudEvent('nothing', () => undefined);
