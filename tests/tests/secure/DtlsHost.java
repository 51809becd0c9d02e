import java.io.FileInputStream;
import java.net.DatagramPacket;
import java.net.DatagramSocket;
import java.net.InetAddress;
import java.nio.ByteBuffer;
import java.security.KeyStore;
import java.security.cert.CertificateFactory;
import java.util.HexFormat;
import javax.net.ssl.SSLContext;
import javax.net.ssl.SSLEngine;
import javax.net.ssl.SSLEngineResult.HandshakeStatus;
import javax.net.ssl.TrustManagerFactory;

/**
 * Usage: PORT CA.pem HEX... Makes one DTLS connection for each packet, all from one context, and
 * prints the length of the session id that its hello offered, then the answer in hex.
 */
public class DtlsHost {
    private final SSLEngine engine;
    private final DatagramSocket socket = new DatagramSocket(0, InetAddress.getLoopbackAddress());
    private int sessionIdLength = -1;

    DtlsHost(SSLContext context, int port) throws Exception {
        engine = context.createSSLEngine("localhost", port);
        engine.setUseClientMode(true);
        socket.connect(InetAddress.getLoopbackAddress(), port);
        socket.setSoTimeout(20_000);
    }

    public static void main(String[] args) throws Exception {
        KeyStore roots = KeyStore.getInstance("PKCS12");
        roots.load(null, null);
        CertificateFactory parser = CertificateFactory.getInstance("X.509");
        roots.setCertificateEntry("ca", parser.generateCertificate(new FileInputStream(args[1])));
        TrustManagerFactory trust = TrustManagerFactory.getInstance("PKIX");
        trust.init(roots);
        SSLContext context = SSLContext.getInstance("DTLSv1.2");
        context.init(null, trust.getTrustManagers(), null);
        for (int i = 2; i < args.length; i++) {
            DtlsHost host = new DtlsHost(context, Integer.parseInt(args[0]));
            host.shakeHands();
            host.send(HexFormat.of().parseHex(args[i]));
            ByteBuffer answer = host.unwrap(host.receive());
            String hex = HexFormat.of().formatHex(answer.array(), 0, answer.position());
            System.out.println(host.sessionIdLength + " " + hex);
        }
    }

    void shakeHands() throws Exception {
        engine.beginHandshake();
        ByteBuffer datagram = ByteBuffer.allocate(0);
        while (engine.getHandshakeStatus() != HandshakeStatus.NOT_HANDSHAKING) {
            switch (engine.getHandshakeStatus()) {
                case NEED_WRAP -> send(new byte[0]);
                case NEED_TASK -> engine.getDelegatedTask().run();
                case NEED_UNWRAP_AGAIN -> unwrap(ByteBuffer.allocate(0));
                default -> unwrap(datagram = datagram.hasRemaining() ? datagram : receive());
            }
        }
    }

    void send(byte[] packet) throws Exception {
        ByteBuffer datagram = ByteBuffer.allocate(32_768);
        engine.wrap(ByteBuffer.wrap(packet), datagram);
        if (sessionIdLength < 0) {
            sessionIdLength = datagram.get(13 + 12 + 34);
        }
        socket.send(new DatagramPacket(datagram.array(), datagram.position()));
    }

    ByteBuffer receive() throws Exception {
        DatagramPacket datagram = new DatagramPacket(new byte[32_768], 32_768);
        socket.receive(datagram);
        return ByteBuffer.wrap(datagram.getData(), 0, datagram.getLength());
    }

    ByteBuffer unwrap(ByteBuffer datagram) throws Exception {
        ByteBuffer packet = ByteBuffer.allocate(32_768);
        engine.unwrap(datagram, packet);
        return packet;
    }
}
