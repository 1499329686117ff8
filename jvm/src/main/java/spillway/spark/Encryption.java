package spillway.spark;

import java.math.BigInteger;
import java.nio.ByteBuffer;
import java.security.GeneralSecurityException;
import java.security.SecureRandom;
import java.util.Optional;
import java.util.function.UnaryOperator;
import javax.crypto.Cipher;
import javax.crypto.spec.IvParameterSpec;
import javax.crypto.spec.SecretKeySpec;
import org.apache.spark.SparkEnv;
import spillway.spark.columns.Scala;

/**
 * With spark.io.encryption.enabled, blocks are encrypted before they enter a store, so that it does
 * not matter where they go from there. A block is a random counter, and then AES in counter mode,
 * as in Spark's own files. Any part of it can be read by itself.
 */
final class Encryption {
  /** AES's block, and so the size of the counter. */
  static final int HEADER = 16;

  private static final SecureRandom RANDOM = new SecureRandom();

  private final SecretKeySpec key;

  private Encryption(byte[] key) {
    this.key = new SecretKeySpec(key, "AES");
  }

  /** With the key that all the application's executors have, if it has one. */
  static Optional<Encryption> of(SparkEnv env) {
    return Scala.optional(env.securityManager().getIOEncryptionKey()).map(Encryption::new);
  }

  static byte[] newHeader() {
    byte[] header = new byte[HEADER];
    RANDOM.nextBytes(header);
    return header;
  }

  /** Returns a function that encrypts, piece by piece, what follows the header. */
  UnaryOperator<ByteBuffer> after(byte[] header) {
    Cipher cipher = cipherAt(header, HEADER);
    return plain -> {
      ByteBuffer encrypted = ByteBuffer.allocate(plain.remaining());
      apply(cipher, plain, encrypted);
      return encrypted.flip();
    };
  }

  /** Decrypts in place what remains in the buffer, which was read at this offset in a block. */
  void decrypt(byte[] header, long offset, ByteBuffer bytes) {
    apply(cipherAt(header, offset), bytes.duplicate(), bytes.duplicate());
  }

  // In counter mode, to decrypt is to encrypt again.
  private Cipher cipherAt(byte[] header, long offset) {
    byte[] sum =
        new BigInteger(1, header)
            .add(BigInteger.valueOf(offset / HEADER))
            .setBit(Byte.SIZE * (HEADER + 1)) // So that leading zeroes stay.
            .toByteArray();
    try {
      Cipher cipher = Cipher.getInstance("AES/CTR/NoPadding");
      cipher.init(Cipher.ENCRYPT_MODE, key, new IvParameterSpec(sum, sum.length - HEADER, HEADER));
      cipher.update(new byte[(int) (offset % HEADER)]);
      return cipher;
    } catch (GeneralSecurityException e) {
      throw new IllegalStateException("this JVM cannot encrypt the cache with AES", e);
    }
  }

  private static void apply(Cipher cipher, ByteBuffer from, ByteBuffer to) {
    int size = from.remaining();
    try {
      if (cipher.update(from, to) != size) {
        throw new GeneralSecurityException(cipher.getProvider() + " holds back part of its output");
      }
    } catch (GeneralSecurityException e) {
      throw new IllegalStateException("this JVM cannot encrypt the cache with AES", e);
    }
  }
}
