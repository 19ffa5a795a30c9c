import java.util.ArrayList;
import java.util.List;
import org.apache.kafka.common.message.ApiMessageType;
import org.apache.kafka.common.protocol.Errors;

/** Prints two lines of JSON: every stable version of every API, and the name of each error code. */
public final class ProtocolOracle {
    public static void main(String[] args) {
        List<String> apis = new ArrayList<>();
        for (ApiMessageType api : ApiMessageType.values()) {
            for (short v = api.lowestSupportedVersion(); v <= api.highestSupportedVersion(false); v++) {
                apis.add(String.format("[%d,%d,\"%s\",%d,%d]", api.apiKey(), v, api.name,
                        api.requestHeaderVersion(v), api.responseHeaderVersion(v)));
            }
        }
        System.out.println(apis);
        List<String> errors = new ArrayList<>();
        for (Errors error : Errors.values()) {
            errors.add(String.format("\"%d\":\"%s\"", error.code(), error.name()));
        }
        System.out.println("{" + String.join(",", errors) + "}");
    }
}
