// SPDX-License-Identifier: GPL-2.0
// Threads that allocate outside the Java heap, and rely on SIGSEGV. Each line of stdin gets an "ok".
import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.util.Arrays;
import java.util.zip.Deflater;

class Busy {
    static volatile int[] maybe;

    static byte[] pack(byte[] text) {
        byte[] packed = new byte[256];
        Deflater deflater = new Deflater();
        deflater.setInput(text);
        deflater.finish();
        deflater.deflate(packed);
        deflater.end();
        return packed;
    }

    static void work() {
        byte[] text = "the same words, the same words".getBytes(), expected = pack(text);
        for (int turn = 0; Arrays.equals(pack(text), expected); turn++) {
            try {
                maybe = turn % 64 == 0 ? null : new int[100];
                Thread.sleep(maybe.length / 100);
            } catch (NullPointerException | InterruptedException expectedToo) {
                continue;
            }
        }
        System.exit(1);
    }

    public static void main(String[] arguments) throws Exception {
        for (int i = 0; i < 3; i++)
            new Thread(Busy::work).start();
        BufferedReader input = new BufferedReader(new InputStreamReader(System.in));
        while (input.readLine() != null)
            System.out.println("ok");
        System.exit(0);
    }
}
