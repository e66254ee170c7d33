import java.util.List;

/** A consumer in a share group, in types that every release has. */
interface ShareMember {
    List<Protocol.Delivery> acquire();

    void acknowledge(List<String> verdicts);

    void leave();
}
