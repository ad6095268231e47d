import static java.nio.charset.StandardCharsets.UTF_8;

import java.net.URI;
import java.net.URLDecoder;
import java.security.GeneralSecurityException;
import java.security.MessageDigest;
import java.util.Base64;
import java.util.HexFormat;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.TreeMap;
import java.util.stream.Collectors;
import javax.crypto.Mac;
import javax.crypto.spec.SecretKeySpec;
import javax.security.auth.callback.Callback;
import javax.security.auth.login.AppConfigurationEntry;
import org.apache.kafka.common.security.auth.AuthenticateCallbackHandler;
import org.apache.kafka.common.security.oauthbearer.OAuthBearerToken;
import org.apache.kafka.common.security.oauthbearer.OAuthBearerValidatorCallback;

/** Stands for Amazon MSK: checks a token's Signature Version 4 against made-up keys, with no AWS library. */
public final class IamValidator implements AuthenticateCallbackHandler {
  /** The secret key of each access key, from the listener's JAAS options. */
  private Map<String, ?> secrets = Map.of();

  private record Token(String value, Set<String> scope, long lifetimeMs, String principalName, Long startTimeMs)
      implements OAuthBearerToken {}

  @Override
  public void configure(Map<String, ?> settings, String mechanism, List<AppConfigurationEntry> jaas) {
    secrets = jaas.get(0).getOptions();
  }

  @Override
  public void handle(Callback[] callbacks) {
    if (callbacks[0] instanceof OAuthBearerValidatorCallback callback) {
      try {
        String signer = signerOf(URI.create(new String(Base64.getUrlDecoder().decode(callback.tokenValue()), UTF_8)));
        long expiry = System.currentTimeMillis() + 900_000;
        callback.token(new Token(callback.tokenValue(), Set.of(), expiry, signer, null));
      } catch (GeneralSecurityException refusal) {
        callback.error("invalid_token", null, null);
      }
    }
  }

  private String signerOf(URI url) throws GeneralSecurityException {
    Map<String, String> query = new TreeMap<>();
    for (String pair : url.getRawQuery().split("&")) {
      query.put(pair.split("=")[0], pair.split("=")[1]);
    }
    String signature = query.remove("X-Amz-Signature");
    query.remove("User-Agent");
    String accessKey = URLDecoder.decode(query.get("X-Amz-Credential"), UTF_8).split("/")[0];
    String time = query.get("X-Amz-Date");
    String scope = time.substring(0, 8) + "/eu-west-1/kafka-cluster/aws4_request";
    String pairs =
        query.entrySet().stream().map(pair -> pair.getKey() + "=" + pair.getValue()).collect(Collectors.joining("&"));
    String request = String.join("\n", "GET", "/", pairs, "host:kafka.eu-west-1.amazonaws.com", "", "host", sha256(""));
    byte[] key = ("AWS4" + secrets.get(accessKey)).getBytes(UTF_8);
    for (String part : scope.split("/")) {
      key = hmac(key, part);
    }
    byte[] expected = hmac(key, String.join("\n", "AWS4-HMAC-SHA256", time, scope, sha256(request)));
    boolean hasSession = !accessKey.startsWith("ASIA") || query.containsKey("X-Amz-Security-Token");
    boolean connects = "kafka-cluster%3AConnect".equals(query.get("Action"));
    if (!hasSession || !connects || !HexFormat.of().formatHex(expected).equals(signature)) {
      throw new GeneralSecurityException();
    }
    return accessKey;
  }

  private static String sha256(String text) throws GeneralSecurityException {
    return HexFormat.of().formatHex(MessageDigest.getInstance("SHA-256").digest(text.getBytes(UTF_8)));
  }

  private static byte[] hmac(byte[] key, String text) throws GeneralSecurityException {
    Mac mac = Mac.getInstance("HmacSHA256");
    mac.init(new SecretKeySpec(key, "HmacSHA256"));
    return mac.doFinal(text.getBytes(UTF_8));
  }

  @Override
  public void close() {}
}
