// SPDX-License-Identifier: GPL-2.0
// Keeps 10 buffers of native memory for each line on stdin.
import java.nio.ByteBuffer;
import java.util.ArrayList;

public class NamesJava {
	static final ArrayList<ByteBuffer> kept = new ArrayList<>();

	static void keepBuffer() {
		kept.add(ByteBuffer.allocateDirect(77777));
	}

	public static void main(String[] arguments) throws Exception {
		for (int letter; (letter = System.in.read()) >= 0;) {
			if (letter != '\n')
				continue;
			for (int i = 0; i < 10; i++)
				keepBuffer();
			System.out.println(ProcessHandle.current().pid());
		}
	}
}
