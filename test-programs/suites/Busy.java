import java.nio.ByteBuffer;
import java.util.*;
import java.util.concurrent.*;

/** Keeps the JVM's compilers and collector busy, with threads, children, faults and a full stack. */
public class Busy {
  static int down(int depth) {
    return down(depth + 1) + 1;
  }

  static long work(int round) {
    Map<String, Integer> rows = new HashMap<>();
    for (int id = 0; id < 30000; id++) rows.put("row " + id * round, id);
    ByteBuffer.allocateDirect(4096).putInt(round);
    try {
      return rows.get("none") + down(0);
    } catch (NullPointerException expected) {
      return rows.size();
    }
  }

  public static void main(String[] arguments) throws Exception {
    long sum = 0;
    for (int round = 1; round <= 400; round++) {
      int number = round;
      FutureTask<Long> task = new FutureTask<>(() -> work(number));
      new Thread(task).start();
      sum += task.get();
      if (round % 50 != 0) continue;
      sum += new ProcessBuilder("sh", "-c", "exit 3").start().waitFor();
      try {
        down(0);
      } catch (StackOverflowError expected) {
        System.gc();
      }
    }
    System.out.println(sum);
  }
}
