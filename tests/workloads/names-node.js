// SPDX-License-Identifier: GPL-2.0
// Keeps 10 buffers of native memory for each line on stdin.
const fs = require('fs');
const kept = [];
function keepBuffer() {
	kept.push(Buffer.allocUnsafeSlow(77777));
}

function handleRequest() {
	for (let i = 0; i < 10; i++)
		keepBuffer();
}

while (fs.readSync(0, Buffer.alloc(100))) {
	handleRequest();
	fs.writeSync(1, `${process.pid}\n`);
}
process.reallyExit(0);
